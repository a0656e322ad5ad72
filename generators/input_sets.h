#pragma once

#include <vector>

#include "program/ir/program.h"
#include "support/rng.h"

namespace gradiff {

// Makes `count` programs that differ only in their inputs' values, so that one compile serves them
// all. The first is `program` itself. Later ones have new seeds, and in every second one some
// inputs get edge values, such as ties and extremes.
std::vector<Program> input_sets(const Program& program, int count, Device device, Rng& rng);

}  // namespace gradiff
