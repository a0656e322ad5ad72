#pragma once

#include "program/check/checker.h"

// What a function's body sees, depending on who calls it. Hooks are checked once, where they are
// registered.
namespace gradiff {

// The context of a call from the checker's position, given the function's wrappers.
Context callee_context(const Checker& checker, const Function& function);

// `context` for code that autograd may run again, which must not write to what exists by now.
Context managed_context(const Checker& checker, Context context);

// The context of code that runs during a backward pass.
Context callback_context(const Checker& checker);

// Checks a one-parameter function on `argument` and returns its results.
std::vector<Binding> run_hook(Checker& checker, const Name& function, Tensor argument);

// Checks a function that gets a gradient of this type and returns another like it, or nothing.
void check_gradient_hook(Checker& checker, const Name& function, const TensorType& type);

// A stand-in for the gradient of a tensor of this type.
Tensor incoming_gradient(Checker& checker, const TensorType& type);

}  // namespace gradiff
