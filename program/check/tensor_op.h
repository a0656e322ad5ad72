#pragma once

#include "program/check/checker.h"

namespace gradiff {

// What all tensor ops have in common: autocast, then the op's own rule, then what its traits say
// about memory and autograd. Binds the statement's results. Throws RuleError.
void apply_tensor_op(Checker& checker, const Statement& statement, Args args);

}  // namespace gradiff
