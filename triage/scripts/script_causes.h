#pragma once

// The experiments that find out why a script's eager and compiled runs differ.

#include "oracles/comparison.h"
#include "runtime/torch/script.h"
#include "triage/identify/known_causes.h"

namespace gradiff {

// An experiment runs the script compiled, with the given changes, and judges whether the divergence
// is still there.
using ScriptExperiment = std::function<Judgement(const Target&, const ScriptChanges&)>;

// A script that was judged on one target.
struct JudgedScript {
  PyTorch& torch;
  Script& script;
  const Observations& eager;
  const Target& target;
};

// Returns the divergence's known cause, if any, and any of the script's own compiler settings that
// the divergence depends on.
std::vector<Cause> find_script_causes(const JudgedScript& judged, const KnownCauses& known,
                                      const Judgement& judgement, const ScriptExperiment& run);

// Returns the cause "skipped-cast" if eager rounds a tensor to half precision and Inductor leaves
// that cast out. The difference is harmless, but larger than a user would expect of the tensor's
// dtype.
std::optional<Cause> find_skipped_cast(const JudgedScript& judged, const Comparison& comparison);

}  // namespace gradiff
