#pragma once

#include <optional>

#include "generators/selection.h"
#include "program/ir/program.h"
#include "support/rng.h"

namespace gradiff {

// Generates a tiny program that eager PyTorch will probably reject, because one op gets a bad
// index, shape, dtype or dim, or because it writes to a tensor that the backward needs. Compiled
// code should reject it too. Returns nothing if the op that was drawn could not be given a bad
// argument.
std::optional<Program> generate_rejected(const Selection& selection, Rng& rng);

}  // namespace gradiff
