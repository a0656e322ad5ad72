#pragma once

// Writes the standalone Python script that reproduces a finding.

#include <string>

#include "program/ir/program.h"
#include "triage/explain/explain.h"

namespace gradiff {

struct ReproOptions {
  // The PyTorch version and device for the script's docstring to name, such as "PyTorch 2.14.1 on
  // cpu".
  std::string seen_on;
  // If true, the script also prints whether PyTorch's own accuracy check,
  // `torch._dynamo.utils.same`, accepts the compiled result given a float64 reference. PyTorch's
  // bug template asks for this.
  bool with_same = false;
};

// Returns a script that needs only PyTorch and the target's imports. The script exits 1 while the
// divergence is there, and 0 once the bug is fixed or compiling is off. `explanation` must be of a
// divergence.
std::string write_repro(const Program& program, const Target& target,
                        const Explanation& explanation, const ReproOptions& options);

}  // namespace gradiff
