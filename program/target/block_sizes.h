#pragma once

// `config(block_sizes=N)` seeds the choice of block sizes for kernels in Triton's interpreter.

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// The seed of the block sizes: the program's if it has one, and otherwise the target's. The seed 0
// stands for Inductor's own choice.
int64_t block_sizes_of(const Program& program, const Target& target);

void set_block_sizes(Program& program, int64_t seed);

}  // namespace gradiff
