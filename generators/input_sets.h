#pragma once

#include <vector>

#include "program/ir/program.h"
#include "support/rng.h"

namespace gradiff {

// Makes `count` programs that differ only in their inputs' values, so that one compile serves them
// all. The first is `program` itself. Later ones have new seeds, and every second one has edge
// values.
std::vector<Program> input_sets(const Program& program, int count, Device device, Rng& rng);

}  // namespace gradiff
