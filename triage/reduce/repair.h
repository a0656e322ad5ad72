// The clean-up that follows every edit of the reducer, so that each pass can stay simple.
#pragma once

#include "program/ir/program.h"

namespace gradiff {

// Whether ops in functions may stay when nothing uses their results. Some failures need such an op.
enum class DeadOps : bool { kRemove, kKeep };

// Drops the statements that have lost an operand and everything that is no longer used, and gives
// each backward a cotangent of the right shape.
void repair(Program& program, Device device, DeadOps dead_ops);

}  // namespace gradiff
