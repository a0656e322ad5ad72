#pragma once

#include "program/check/checker.h"

namespace gradiff {

// Checks a tensor op: applies autocast, runs the op's type rule, records what the op's traits say
// about memory and autograd, and binds the results. Throws RuleError.
void apply_tensor_op(Checker& checker, const Statement& statement, Args args);

}  // namespace gradiff
