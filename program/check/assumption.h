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
  // The distinct autocast states under which backward passes run through one compiled function.
  std::vector<Autocast> contexts;
  // Whether the compiled function's backward is certain to run under its forward's autocast state,
  // which is what PyTorch assumes by default (`same_as_forward`).
  bool matches_forward = true;
};

// For each outermost compiled function that a gradient flows through, finds the autocast states
// under which its backward really runs. `finished` is a checker that has run the whole program.
std::map<Name, BackwardTruth> backward_truths(const Checker& finished);

// The autocast that a compiled function assumes for its backward. Empty if it keeps the default,
// `same_as_forward`.
std::optional<Autocast> assumed_context(const Function& compiled);

// Returns the value of the `compile` option `backward_autocast`, such as `off` or `[bf16]`, which
// states that the backward pass runs under the autocast state `context`.
Value assumption_for(Autocast context);

// The Python value for `torch._functorch.config.backward_pass_autocast` that means `assumption`.
std::string assumption_in_python(const Value& assumption, const Target& target);

// Returns the program with each compiled function's autocast assumption set to the state under
// which its backward really runs. A function whose backward runs under several states is unchanged.
Program with_true_assumptions(Program program, Device device);

// Returns the program with autocast off around every backward pass, and with every compiled
// function assuming so. This makes the assumption true even for a function whose backward ran under
// several autocast states, which no single assumption could describe.
Program with_backward_outside_autocast(Program program);

}  // namespace gradiff
