#pragma once

// What the checker needs in order to run a function's body, which depends on who calls the
// function. A hook is checked once, at the statement that registers it.

#include "program/check/checker.h"

namespace gradiff {

using Bindings = std::vector<Binding>;

// A call that the checker is running, as the function's wrappers see it.
struct Call {
  const Function& function;
  Bindings arguments;
  // The context of the function's body.
  Context context;
  Bindings results = {};
};

// The context in which the function's body runs if it is called at the checker's position.
Context callee_context(const Checker& checker, const Function& function);

// `context` for code that autograd may run again. Such code must not write to existing tensors.
Context as_callback(const Checker& checker, Context context);

// The context of code that runs during a backward pass.
Context backward_context(const Checker& checker);

// The tensors among the bindings, without the numbers and other objects.
std::vector<Tensor> tensors_among(const Checker& checker, const Bindings& bindings);

// Makes `results` depend on `arguments` through the single autograd node `node`, for a function
// whose inner ops autograd does not record. Returns the results as the caller sees them.
Bindings attach_node(Checker& checker, const Bindings& arguments, const Bindings& results,
                     GradGraph::Node node);

// Checks a function of one parameter on `argument`, and returns the function's results.
Bindings run_hook(Checker& checker, const Name& function, Tensor argument);

// Checks a function that gets a gradient of this type, and returns another like it or nothing.
void check_gradient_hook(Checker& checker, const Name& function, const TensorType& type);

// A tensor that stands for the gradient that autograd passes to a hook or a custom backward.
Tensor incoming_gradient(Checker& checker, const TensorType& type);

// A tensor that stands for the gradient of `input`, as `grad` and `.grad` give it to the program.
Tensor gradient_of(Checker& checker, const Tensor& input);

}  // namespace gradiff
