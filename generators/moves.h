#pragma once

#include <functional>
#include <vector>

#include "generators/builder.h"

// The steps that programs are made of. Each throws RuleError or ProgramError where it does not
// fit, so call it within `Builder::attempt`, unless it says otherwise.
namespace gradiff {

using Fill = std::function<void()>;

// body.cpp

// Emits about `ops` ops, with scopes, calls and the rest between them. Does not throw.
void grow(Builder& b, int ops);
// Emits up to `ops` ops that keep the cursor's type, and returns the last result.
Ref grow_pointwise(Builder& b, int ops);
// An in-place op, often through a view.
void add_write(Builder& b);
Statement draw_autocast(Builder& b);
Statement draw_grad_mode(Builder& b);
// Runs `fill` within none or some of the scopes that the profile has.
void in_some_scopes(Builder& b, const Fill& fill);

// blocks.cpp

// A sequence of ops that compilers recognise and fuse, with its details drawn at random.
void add_block(Builder& b);

// functions.cpp

// Defines a function from what `fill` emits, calls it, and returns the call.
Statement call_new_function(Builder& b, Block wrappers, const Fill& fill);
Statement draw_compile(Builder& b);
void add_custom_function(Builder& b);
void add_tensor_hook(Builder& b);
void add_module_hook(Builder& b, const Name& module);

// backward.cpp

// Differentiates those of `outputs` that require grad, in one of many ways.
void add_backward(Builder& b, const std::vector<Name>& outputs);

// repeat.cpp

// Two of the arguments become one tensor, or overlapping slices of one.
void overlap_arguments(Builder& b, Value::List& arguments);
// Changes something that `call` depends on, and returns the call to make then.
Statement change_call(Builder& b, const Statement& call);

}  // namespace gradiff
