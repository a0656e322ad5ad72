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
  // Each note is a sentence with something else that the user should know.
  std::vector<std::string> notes = {};
  int steps = 0;
};

// An empty `target.backend` keeps the script's own backend. Throws InputError if the script cannot
// get as far as a compiled call, and EnvironmentError if the script needs a GPU or a compiler that
// the machine lacks.
ScriptReport check_script(PyTorch& torch, const KnownCauses& known, Script& script,
                          const Observations& eager, const Target& target);

}  // namespace gradiff
