#pragma once

#include <map>
#include <mutex>

#include "triage/explain/explain.h"

namespace gradiff {

// A NaN may become a wrong number on the way with the bug unchanged, and is the better evidence.
bool is_same_failure(const Divergence& original, const Judgement& judgement);

// Decides which of a reduction's candidates still show its failure, by the cheapest test that can
// tell. The arguments must outlive it.
class SameFailure {
 public:
  SameFailure(Engines& engines, const Diverging& original, Target target);

  // Several threads may call this.
  bool test(Engine& engine, const Program& candidate);

  // The judgement of the original, or of a candidate that passed `test`.
  const Judgement& judgement_of(const Program& program) const;

  // A candidate that is a part of `reduced` and was refused only for diverging in another silent
  // way, with no known cause. It shows the same bug nearer its source: the wrong dtype behind a
  // wrong value, or the wrong value behind a wrong gradient.
  std::optional<Program> source_of(const Program& reduced, Engine& engine) const;

 private:
  Judgement natively(const Program& program) const;
  bool is_hopeless(const Observations& eager) const;

  Engines& engines_;
  const Diverging& original_;
  Target target_;
  bool is_assumption_;
  bool may_assume_falsely_;
  bool native_predicts_;

  std::mutex mutex_;
  std::vector<Diverging> other_failures_;
  // By the hash of the candidate's text.
  std::map<uint64_t, Judgement> passed_;
};

}  // namespace gradiff
