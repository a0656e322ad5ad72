#pragma once

#include "program/build/builder.h"

namespace gradiff {

// Changes something that `call` depends on, which Dynamo's guards must notice, and returns the call
// to make afterwards. Throws RuleError if the change does not fit.
Statement change_call(Builder& b, const Statement& call);

// Returns another call of the same function, in which one size of the arguments has changed so much
// that a compiler would choose another kind of loop for it. Throws RuleError if there is no size.
Statement call_across_threshold(Builder& b, const Statement& call);

}  // namespace gradiff
