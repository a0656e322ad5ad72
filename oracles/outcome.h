#pragma once

// The oracle's first question is whether the eager and the compiled run both finish a step.

#include <optional>
#include <string>

#include "oracles/judgement.h"
#include "runtime/observations.h"

namespace gradiff {

// Returns a judgement if only one run fails in this step, or if one run raises while the other
// crashes or hangs. A script's own check that fails in the last step is left to the caller.
std::optional<Judgement> compare_outcomes(const Step& eager, const Step& compiled, bool is_last,
                                          const Sides& sides);

// Judges a run for which the machine had no memory left. That says nothing about the compiler, so
// the verdict is inconclusive.
Judgement out_of_memory(const Failure& failure);

// Returns a phrase such as " at line 12", or an empty string for line 0.
std::string at_line(int line);

}  // namespace gradiff
