#pragma once

// Helpers with which the checker runs a function's body, whether the program calls the function or
// PyTorch does, as with a hook. A gradient hook is checked once, at the statement that registers
// it.

#include "program/check/checker.h"

namespace gradiff {

using Bindings = std::vector<Binding>;

// A function call that the checker is running. The function's wrappers, such as `checkpoint` or
// `module`, get this record in order to check the call and to set its results.
struct Call {
  const Function& function;
  Bindings arguments;
  // The state in which the called function's body runs, such as autocast and grad mode.
  Context context;
  Bindings results = {};
};

// The context in which the function's body runs if it is called at the checker's position.
Context callee_context(const Checker& checker, const Function& function);

// Returns `context`, marked as code that PyTorch calls itself and may run again, such as a
// checkpointed function. Such code must not write to tensors that already exist.
Context as_callback(const Checker& checker, Context context);

// The context of a function that PyTorch transforms or captures whole, as `vmap` does.
Context pure_context(const Checker& checker);

// Runs the function that `name` refers to in `context`, on new tensors like `arguments`. Throws
// RuleError if it has a wrapper other than `compile`, or returns anything but tensors.
std::vector<Tensor> invoke_on(Checker& checker, const Value& name,
                              const std::vector<Tensor>& arguments, const Context& context);

// As `invoke_on`, for a function that must return one tensor.
Tensor invoke_for_one(Checker& checker, const Value& name, const std::vector<Tensor>& arguments,
                      const Context& context);

// Binds the statement's results to these tensors, which a generated program will not write to.
void define_read_only(Checker& checker, const Statement& statement, std::vector<Tensor> results);

// The context of code that runs during a backward pass.
Context backward_context(const Checker& checker);

// Returns the tensors among a call's arguments or results, and skips numbers and autocast objects.
std::vector<Tensor> tensors_among(const Checker& checker, const Bindings& bindings);

// Makes `results` depend on `arguments` through the single autograd node `node`, for a function
// whose inner ops autograd does not record. Returns the results as the caller sees them.
Bindings attach_node(Checker& checker, const Bindings& arguments, const Bindings& results,
                     GradGraph::Node node);

// Checks a function of one parameter on `argument`, and returns the function's results.
Bindings run_hook(Checker& checker, const Name& function, Tensor argument);

// Checks that `function` is a valid hook for a gradient of this type: it must take the gradient,
// and return either nothing or one tensor of that type.
void check_gradient_hook(Checker& checker, const Name& function, const TensorType& type);

// A tensor that stands for the gradient that autograd passes to a hook or a custom backward.
Tensor incoming_gradient(Checker& checker, const TensorType& type);

// A tensor that stands for the gradient of `input`, as `grad` and `.grad` give it to the program.
Tensor gradient_of(Checker& checker, const Tensor& input);

}  // namespace gradiff
