#pragma once

#include <string>

#include "program/ir/program.h"
#include "triage/explain/explain.h"

namespace gradiff {

struct ReproOptions {
  // "PyTorch 2.14.1 on cpu", for the docstring.
  std::string seen_on;
  // Also show `torch._dynamo.utils.same` against float64, as PyTorch's bug template asks.
  bool with_same = false;
};

// A script that needs nothing of gradiff. It exits 1 while the divergence is there, and 0 once it
// is gone or with compile off. `explanation` must be of a divergence.
std::string write_repro(const Program& program, const Target& target,
                        const Explanation& explanation, const ReproOptions& options);

}  // namespace gradiff
