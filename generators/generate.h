#pragma once

#include <cstdint>

#include "generators/selection.h"
#include "program/ir/program.h"
#include "support/rng.h"

namespace gradiff {

struct Generated {
  Program program;
  FeatureSet features;
  // The names of the settings, optional passes, patterns, ops and costly features that a program
  // for Inductor has.
  std::vector<std::string> choices = {};
};

// Generates a program that calls a compiled function and passes the strict checker. The result
// depends only on the arguments. Throws InputError if the selection allows no program.
Generated generate(const Selection& selection, Rng& rng);

// Returns the random generator from which program number `index` is drawn under this seed.
Rng rng_for(uint64_t seed, uint64_t index);

// Finishes a generated or mutated program: removes what is unused, and gives each compiled function
// a true assumption about autocast unless `keep_false_assumptions`. Returns false if the program
// fails the strict checker or calls nothing compiled.
bool finish(Program& program, Device device, bool keep_false_assumptions, Rng& rng);

}  // namespace gradiff
