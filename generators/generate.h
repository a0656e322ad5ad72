#pragma once

#include <cstdint>

#include "generators/selection.h"
#include "program/ir/program.h"
#include "support/rng.h"

namespace gradiff {

struct Generated {
  Program program;
  FeatureSet features;
};

// A program that calls a compiled function and passes the strict checker. It depends on nothing
// but the arguments. Throws InputError if the selection allows no program.
Generated generate(const Selection& selection, Rng& rng);

// The generator for the `index`th program of a seed.
Rng rng_for(uint64_t seed, uint64_t index);

// The last steps of generation and of mutation: tidies the program, and sets each compiled
// function's assumption, to a true one unless `keep_false_assumptions`. False if the program fails
// the strict checker or calls nothing compiled.
bool finish(Program& program, Device device, bool keep_false_assumptions, Rng& rng);

}  // namespace gradiff
