#pragma once

// The test that the reducer applies to each candidate: does the candidate still show the original
// failure?

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "triage/confirm/confirm.h"

namespace gradiff {

// Tests whether a simplified program still shows the divergence in `original`. Cheap checks come
// first, so that many programs are rejected without being compiled. `engines` and `original` must
// outlive this object.
class SameFailure {
 public:
  SameFailure(Engines& engines, const Diverging& original, Target target);

  // Returns whether `candidate` has the original's symptom and known cause. Several threads may
  // call this at once, each with its own engine.
  bool test(Engine& engine, const Program& candidate);

  // Returns the oracle's judgement of `program`, which must be the original program or one for
  // which `test` returned true.
  const Judgement& judgement_of(const Program& program) const;

  // Looks among the programs that `test` rejected for one that is smaller than `reduced`, has no op
  // or construct in its signature that `reduced` lacks, and diverges silently with another symptom
  // and no known cause. Such a program shows an earlier effect of the same bug, such as the wrong
  // dtype behind a wrong value. The program without its last statement is the source too, if it
  // changes the global state or diverges silently where `reduced` raises. If `grad` raises for an
  // unused input, it allows those.
  std::optional<Program> source_of(const Program& reduced, Engine& engine) const;

  const Target& target() const { return target_; }

 private:
  Judgement judge_natively(const Program& program) const;
  bool keeps_cause(Engine& engine, const Diverging& candidate);
  bool may_have_cause(Engine& engine, const std::string& name);
  bool rules_out_failure(const Observations& eager) const;

  Engines& engines_;
  const Diverging& original_;
  Target target_;
  bool is_assumption_;
  bool may_assume_falsely_;
  bool native_predicts_;

  std::mutex mutex_;
  std::vector<Diverging> other_failures_;
  // The answers of `may_have_cause`, by the name of the cause.
  std::map<std::string, bool> may_have_cause_;
  // The judgement of each program for which `test` returned true, keyed by a hash of the program's
  // text.
  std::map<uint64_t, Judgement> passed_;
};

}  // namespace gradiff
