#pragma once

#include "program/build/builder.h"

namespace gradiff {

// Emits a backward pass, of a kind that the program's features allow, from those of `outputs` that
// require grad. Throws RuleError if there are none.
void add_backward(Builder& b, const std::vector<Name>& outputs);

// Emits ops that reduce `output` to a scalar loss. Most losses give each element a random weight,
// because a plain sum hides errors that cancel each other.
Ref scalar_loss(Builder& b, const Name& output);

}  // namespace gradiff
