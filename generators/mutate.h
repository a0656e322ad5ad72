#pragma once

#include <optional>

#include "generators/selection.h"
#include "program/ir/program.h"
#include "support/rng.h"

// `mutate` and `splice` return a program that differs from its parent and passes the strict
// checker. They return nothing if a few tries found no such program.
namespace gradiff {

// Makes one or two small changes to a copy of `parent`.
std::optional<Program> mutate(const Program& parent, const Selection& selection, Rng& rng);

// Inserts a few statements from `donor` into a copy of `parent`, and connects them to its tensors.
std::optional<Program> splice(const Program& parent, const Program& donor,
                              const Selection& selection, Rng& rng);

}  // namespace gradiff
