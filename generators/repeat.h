#pragma once

#include "program/build/builder.h"

namespace gradiff {

// Changes something that `call` depends on, which Dynamo's guards must notice, and returns the call
// to make afterwards. Throws RuleError if the change does not fit.
Statement change_call(Builder& b, const Statement& call);

}  // namespace gradiff
