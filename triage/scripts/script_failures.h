#pragma once

// What it means when a script ends in an error, on one side or on both.

#include <optional>
#include <string>

#include "oracles/judgement.h"
#include "runtime/torch/script.h"

namespace gradiff {

// What the eager run alone decides. Throws EnvironmentError if the script needs an absent GPU.
std::optional<Judgement> judge_eager_run(const PyTorch& torch, const Observations& eager);

// For a script that agrees as far as it gets, and then fails in eager.
Judgement judge_early_end(const Observations& eager, bool fails_on_both, const Judgement& so_far);

// The first check of the script's own that fails in `compiled`, the latest run, and not in eager.
std::optional<Failure> failed_own_check(const Script& script, const Observations& eager,
                                        const Observations& compiled);

// "the script's own check at line 3 fails only when compiled (AssertionError: ...)".
std::string describe_own_check(const Failure& failure);

// Whether a matrix is singular on one side only, and so nearly singular that rounding decides.
bool is_singular_by_rounding(Trial& trial, const Observations& eager, const Observations& compiled);

}  // namespace gradiff
