#pragma once

#include <optional>

#include "generators/selection.h"
#include "program/ir/program.h"
#include "support/rng.h"

// Both give a program that differs from `parent` and passes the strict checker, or nothing if a
// few tries found none.
namespace gradiff {

// One or two small, structure-aware changes.
std::optional<Program> mutate(const Program& parent, const Selection& selection, Rng& rng);

// `parent` with a run of statements from `donor`, wired to its own tensors.
std::optional<Program> splice(const Program& parent, const Program& donor,
                              const Selection& selection, Rng& rng);

}  // namespace gradiff
