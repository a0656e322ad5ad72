#pragma once

// Verdicts for a script that ends in an error in the eager run, the compiled run or both.

#include <optional>
#include <string>

#include "oracles/judgement.h"
#include "runtime/torch/script.h"

namespace gradiff {

// Returns a verdict if the eager run alone decides it, for example because the script fails before
// any compiled call. Throws EnvironmentError if the script needs a GPU and there is none.
std::optional<Judgement> judge_eager_run(const PyTorch& torch, const Observations& eager);

// Judges a script whose runs agree up to the point where the eager run fails.
Judgement judge_early_end(const Observations& eager, bool fails_on_both, const Judgement& so_far);

// Returns the first assertion or comparison in the user's script that fails when compiled but not
// in eager, if any. `compiled` must be the script's latest run.
std::optional<Failure> failed_own_check(const Script& script, const Observations& eager,
                                        const Observations& compiled);

// Returns a phrase such as "the script's own check at line 3 fails only when compiled
// (AssertionError: ...)".
std::string describe_own_check(const Failure& failure);

// Whether only one of the two runs raises an error about a singular matrix, and the matrix is so
// nearly singular that rounding decides whether that error occurs.
bool is_singular_by_rounding(Trial& trial, const Observations& eager, const Observations& compiled);

}  // namespace gradiff
