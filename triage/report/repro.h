#pragma once

// Writes the standalone Python script that reproduces a finding.

#include <string>

#include "program/ir/program.h"
#include "triage/explain/explain.h"

namespace gradiff {

struct ReproOptions {
  // The docstring says where the divergence was seen, for example "PyTorch 2.14.1 on cpu".
  std::string seen_on;
  // If set, the script also prints `torch._dynamo.utils.same` against float64, as PyTorch's bug
  // template asks.
  bool with_same = false;
};

// Returns a script that needs only PyTorch. The script exits 1 while the divergence is there, and 0
// once the bug is fixed or compiling is off. `explanation` must be of a divergence.
std::string write_repro(const Program& program, const Target& target,
                        const Explanation& explanation, const ReproOptions& options);

}  // namespace gradiff
