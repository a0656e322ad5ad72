#pragma once

// The work behind `gradiff check`: judging a user's Python script and explaining any divergence.

#include <string>
#include <vector>

#include "runtime/torch/script.h"
#include "triage/explain/explain.h"

namespace gradiff {

struct ScriptReport {
  Explanation explanation;
  // `backend` is the backend that the user asked for, or else the one that the script names.
  std::string backend = {};
  // Sentences to print after the verdict, such as a warning that only part of the script was
  // compared.
  std::vector<std::string> notes = {};
  int steps = 0;
};

// Runs the script compiled, judges that run against `eager`, and explains any divergence. An empty
// `target.backend` keeps the script's own backend. Throws InputError if the script cannot get as
// far as a compiled call, and EnvironmentError if it needs a GPU or a compiler that the machine
// lacks.
ScriptReport check_script(PyTorch& torch, const KnownCauses& known, Script& script,
                          const Observations& eager, const Target& target);

}  // namespace gradiff
