#pragma once

// The oracle's first check: whether the eager and the compiled run both finish, or one of them
// raises, crashes or hangs.

#include <optional>
#include <string>

#include "oracles/judgement.h"
#include "runtime/observations.h"

namespace gradiff {

// Returns a judgement if only one run fails in this step, or if one run raises while the other
// crashes or hangs. If `is_last` is true, a failed assertion in the user's script gives no
// judgement, because the caller examines it.
std::optional<Judgement> compare_outcomes(const Step& eager, const Step& compiled, bool is_last,
                                          const Sides& sides);

// Judges a run for which the machine had no memory left. That says nothing about the compiler, so
// the verdict is inconclusive.
Judgement out_of_memory(const Failure& failure);

// Returns a phrase such as " at line 12", or an empty string for line 0.
std::string at_line(int line);

}  // namespace gradiff
