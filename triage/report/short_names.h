#pragma once

#include "program/ir/program.h"

namespace gradiff {

// Gives a small program the names that a person might choose: x and y for inputs, dy for a
// cotangent, f for a function, a and b for its parameters, and out for its result.
void give_short_names(Program& program);

}  // namespace gradiff
