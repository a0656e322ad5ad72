#pragma once

// `config(block_sizes=N)` seeds the choice of block sizes for kernels in Triton's interpreter.

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// Returns the seed from which Triton kernels' block sizes are drawn: the program's
// `config(block_sizes=N)` if it has one, and otherwise the target's. With the seed 0, Inductor
// chooses the sizes.
int64_t block_sizes_of(const Program& program, const Target& target);

void set_block_sizes(Program& program, int64_t seed);

}  // namespace gradiff
