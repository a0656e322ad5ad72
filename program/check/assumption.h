#pragma once

#include <map>
#include <vector>

#include "program/check/checker.h"
#include "program/target/target.h"

// PyTorch traces a compiled function's backward ahead of time, under an assumption about the
// autocast that will be active when backward runs. The functions here work out which assumption is
// true for a program, and rewrite the program to state it.
namespace gradiff {

struct BackwardTruth {
  // The distinct autocast states under which the function is differentiated.
  std::vector<Autocast> contexts;
  // Whether PyTorch's default assumption, `same_as_forward`, is certain to be true.
  bool matches_forward = true;
};

// Finds the true autocast of the backward of each outermost compiled function that gets a gradient.
// `finished` has checked the whole program.
std::map<Name, BackwardTruth> backward_truths(const Checker& finished);

// The autocast that a compiled function assumes for its backward. Empty if it keeps the default,
// `same_as_forward`.
std::optional<Autocast> assumed_context(const Function& compiled);

// The value of `backward_autocast` that assumes this autocast, such as `off` or `[bf16]`.
Value assumption_for(Autocast context);

// The Python value for `torch._functorch.config.backward_pass_autocast` that means `assumption`.
std::string assumption_in_python(const Value& assumption, const Target& target);

// Gives each compiled function that is differentiated under a single autocast that autocast as its
// assumption.
Program with_true_assumptions(Program program, Device device);

// Runs every backward with autocast off, and makes every compiled function assume that. No other
// assumption is true for a function that is differentiated under several autocast states.
Program with_backward_outside_autocast(Program program);

}  // namespace gradiff
