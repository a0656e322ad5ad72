#pragma once

#include "program/build/builder.h"

namespace gradiff {

// Emits a backward pass, of a kind that the program's features allow, from those of `outputs` that
// require grad. Throws RuleError if there are none.
void add_backward(Builder& b, const std::vector<Name>& outputs);

}  // namespace gradiff
