#pragma once

// Helpers with which the generator wraps the statements that it emits into a new function.

#include "program/build/builder.h"

namespace gradiff {

// Defines a function whose body `fill` emits, with `wrappers` such as `compile`. Then emits a call
// of it and returns that call. `before_call`, if given, runs between the two and gets the
// function's name.
Statement call_new_function(Builder& b, Block wrappers, const Fill& fill,
                            const std::function<void(const Name&)>& before_call = {});

// Builds a function that PyTorch calls, such as a hook. `fill` emits the body in `context`, and
// sets the function's parameters and returns. The body cannot use the program's existing tensors,
// only its parameters and inputs that it declares itself.
Function define_callback(Builder& b, const Context& context,
                         const std::function<void(Function&)>& fill);

// Defines a function for a construct such as `vmap`, whose parameters are like `params`. `fill`
// gets their names, emits the body in `context`, and returns the names of the function's results.
// The cursor starts at the first parameter.
Ref define_function_of(Builder& b, const std::vector<Tensor>& params, const Context& context,
                       const std::function<std::vector<Name>(const std::vector<Name>&)>& fill);

// Returns the tensors that these arguments name.
std::vector<Tensor> tensors_named(const Builder& b, const Value::List& arguments);

// Returns the reducer's edit that replaces a construct with a plain call of its function.
Simplification as_plain_call(const Statement& construct, const Value& function,
                             const Value& operands);

// Adds the function to the program, and returns its name.
Name add_function(Builder& b, Function function);

// Makes a parameter that holds a gradient of this type, for a hook or a custom backward. Call it
// only from the `fill` argument of `define_callback`.
Name gradient_parameter(Builder& b, const TensorType& type, bool maybe_none = false);

// Declares a new counter tensor and emits an increment of it. The oracle then notices if the
// enclosing function runs a different number of times in eager and when compiled.
void count_calls(Builder& b);

}  // namespace gradiff
