#pragma once

// The experiments that say why a script's two runs differ.

#include "oracles/comparison.h"
#include "runtime/torch/script.h"
#include "triage/explain/known_causes.h"

namespace gradiff {

// Runs the compiled side with these changes, and tells whether the divergence is still there.
using ScriptExperiment = std::function<Judgement(const Target&, const ScriptChanges&)>;

// A script that was judged on one target.
struct JudgedScript {
  PyTorch& torch;
  Script& script;
  const Observations& eager;
  const Target& target;
};

// A known cause of the divergence, and the script's own settings that it needs.
std::vector<Cause> find_script_causes(const JudgedScript& judged, const KnownCauses& known,
                                      const Judgement& judgement, const ScriptExperiment& run);

// For a difference that is rounding, but larger than the dtype leads one to expect.
std::optional<Cause> find_skipped_cast(const JudgedScript& judged, const Comparison& comparison);

}  // namespace gradiff
