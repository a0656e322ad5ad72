#pragma once

// The work behind `gradiff check`: judging a user's Python script and explaining any divergence.

#include <functional>

#include "runtime/torch/script.h"
#include "triage/calls/check_report.h"

namespace gradiff {

struct ScriptCheckOptions {
  // Whether the report should have programs for the reducer.
  bool wants_programs = false;
  // This listener gets the report each time that more is known. If its verdict is `diverge`, that
  // is final. Any other verdict only says how far the check has got.
  std::function<void(const CheckReport&)> on_update = [](const CheckReport&) {};
};

// Runs the script compiled, judges that run against `eager`, and explains any divergence. An empty
// `target.backend` keeps the script's own backend. Throws InputError if the script cannot get as
// far as a compiled call, and EnvironmentError if it needs a GPU or a compiler that the machine
// lacks.
CheckReport check_script(PyTorch& torch, const KnownCauses& known, Script& script,
                         const Observations& eager, const Target& target,
                         const ScriptCheckOptions& options);

}  // namespace gradiff
