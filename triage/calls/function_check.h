#pragma once

// The work behind the Python API: judging and explaining one call in the user's own process.

#include <string>
#include <vector>

#include "triage/calls/check_report.h"
#include "triage/calls/run_pair.h"

namespace gradiff {

struct CheckedFunction {
  CapturedCall call;
  // Its backend is the name that the user gave, or a description of a callable.
  Target target;
  std::string torch_version;
  // The names that occur in the user's source files, which some known causes are recognised by.
  std::vector<std::string> identifiers;
};

// Throws ReplayError if the call cannot be replayed at all.
CheckReport check_function(Replayer& replayer, const KnownCauses& known,
                           const CheckedFunction& function);

}  // namespace gradiff
