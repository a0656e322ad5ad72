#pragma once

// The test that the reducer applies to each candidate: does the candidate still show the original
// failure?

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "triage/confirm/confirm.h"

namespace gradiff {

// Each candidate is decided by the cheapest check that can tell. `engines` and `original` must
// outlive this object.
class SameFailure {
 public:
  SameFailure(Engines& engines, const Diverging& original, Target target);

  // Several threads may call `test` at once, each with its own engine.
  bool test(Engine& engine, const Program& candidate);

  // `program` must be the original program or a candidate that passed `test`.
  const Judgement& judgement_of(const Program& program) const;

  // Looks for a smaller candidate that `test` refused only because it diverges silently in another
  // way, with no known cause. Such a candidate shows the same bug nearer its source, such as the
  // wrong dtype behind a wrong value.
  std::optional<Program> source_of(const Program& reduced, Engine& engine) const;

 private:
  Judgement judge_natively(const Program& program) const;
  bool rules_out_failure(const Observations& eager) const;

  Engines& engines_;
  const Diverging& original_;
  Target target_;
  bool is_assumption_;
  bool may_assume_falsely_;
  bool native_predicts_;

  std::mutex mutex_;
  std::vector<Diverging> other_failures_;
  // The judgements of the candidates that passed are keyed by the hash of each candidate's text.
  std::map<uint64_t, Judgement> passed_;
};

}  // namespace gradiff
