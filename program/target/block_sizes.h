#pragma once

// `config(block_sizes=N)` seeds the choice of block sizes for kernels in Triton's interpreter.

#include "program/ir/program.h"
#include "program/target/target.h"

namespace gradiff {

// The program's seed, or else the target's. 0 stands for Inductor's own choice.
int64_t block_sizes_of(const Program& program, const Target& target);

void set_block_sizes(Program& program, int64_t seed);

}  // namespace gradiff
