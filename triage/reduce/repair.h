// The clean-up that follows every edit of the reducer, so that each pass can stay simple.
#pragma once

#include "program/ir/program.h"

namespace gradiff {

// Whether `repair` removes or keeps the ops in functions whose results are unused. They can be kept
// because some compiler bugs show only when such an op is present.
enum class DeadOps : bool { kRemove, kKeep };

// Cleans a program up after an edit. It removes the statements that use a name which is no longer
// defined, removes whatever is unused, and gives each backward a `gradient` argument of the right
// shape.
void repair(Program& program, Device device, DeadOps dead_ops);

}  // namespace gradiff
