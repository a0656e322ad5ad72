#pragma once

// Judges a script's compiled run by replaying the calls that it captured, in place of float64 runs
// of the whole script.

#include <memory>
#include <optional>
#include <vector>

#include "triage/calls/call_check.h"
#include "triage/scripts/script_causes.h"

namespace gradiff {

class ScriptReplays {
 public:
  // Runs the script compiled. `effective` is the target with the script's own backend filled in.
  ScriptReplays(const JudgedScript& judged, const ScriptChanges& changes, const Target& effective);

  const Observations& observed() const { return observed_; }
  Replayer& replayer() { return *run_.replayer; }
  const std::vector<CapturedCall>& calls() const { return run_.calls; }
  bool has_custom_ops() const { return run_.has_custom_ops; }
  bool has_model() const;

  // Judges the values that differ in `comparison`, which compares the script's two runs. Returns
  // nothing if replays cannot account for them. Adds to `notes` what was and was not tested.
  std::optional<Judgement> judge(const Comparison& comparison, std::vector<std::string>& notes);
  // Returns the check of the call that `judge` found to diverge, or null.
  CallCheck* diverging_call() { return diverging_.get(); }
  // Looks for a call that shows a divergence which the script showed in the step `step`.
  CallCheck* find_call_behind(size_t step, const Divergence& divergence);
  // Returns the place of the call that `find_call_behind` tried last, if it tried any.
  const std::optional<ModelPlace>& suspect() const { return suspect_; }

 private:
  std::vector<CapturedCall> calls_in(size_t step) const;
  void capture_up_to(size_t step);
  std::unique_ptr<CallCheck> check(const CapturedCall& call);

  const JudgedScript& judged_;
  ScriptChanges changes_;
  Target effective_;
  CapturedRun run_;
  Observations observed_;
  std::unique_ptr<CallCheck> diverging_;
  std::optional<ModelPlace> suspect_;
};

}  // namespace gradiff
