#pragma once

#include <string>
#include <vector>

#include "runtime/torch/script.h"
#include "triage/explain/explain.h"

namespace gradiff {

struct ScriptReport {
  Explanation explanation;
  // The backend that was judged, or those that the script names.
  std::string backend = {};
  // What else the user should know, as sentences.
  std::vector<std::string> notes = {};
  int steps = 0;
};

// Judges a script and explains a divergence. An empty `target.backend` leaves the script's own.
// Throws InputError if the script cannot get as far as a compiled call, and EnvironmentError if it
// needs a GPU or a compiler that is not here.
ScriptReport check_script(PyTorch& torch, const KnownCauses& known, Script& script,
                          const Observations& eager, const Target& target);

}  // namespace gradiff
