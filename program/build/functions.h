#pragma once

// The steps that define a new function from generated code.

#include "program/build/builder.h"

namespace gradiff {

// Defines a function with these wrappers from what `fill` emits, and calls it. Returns the call.
// `before_call` gets the function's name once the function exists.
Statement call_new_function(Builder& b, Block wrappers, const Fill& fill,
                            const std::function<void(const Name&)>& before_call = {});

// Defines a function that PyTorch calls, such as a hook. `fill` emits the body in `context` and
// sets the parameters and the returns. Beyond its parameters, the body sees only new inputs.
Function define_callback(Builder& b, const Context& context,
                         const std::function<void(Function&)>& fill);

// Adds the function to the program, and returns its name.
Name add_function(Builder& b, Function function);

// Makes a parameter that holds a gradient of this type, within `define_callback`.
Name gradient_parameter(Builder& b, const TensorType& type, bool maybe_none = false);

// Emits a write to a new counter, so that eager and compiled runs must agree on how often the
// enclosing function runs.
void count_calls(Builder& b);

}  // namespace gradiff
