#pragma once

// Matches a reduced program with the entries of the catalogue. A match must hide no new bug, so it
// rests on experiments wherever one is possible.

#include <optional>
#include <string>
#include <vector>

#include "triage/confirm/find_cause.h"

namespace gradiff {

// Whether a repro of `known` still diverges on the PyTorch under test. A divergence that was seen
// on `target` is about to be given this cause.
bool is_still_there(Engines& engines, const KnownCause& known, const Target& target);

// Judges the program with the cure applied.
Judgement judge_with_cure(Engine& engine, const Program& program, Target target, const Cure& cure);

// Whether the divergence fits one of the patterns of `known`, and goes away with that pattern's
// cure if it has one. `target` is one that shows the divergence.
bool fits_and_is_cured(Engine& engine, const KnownCause& known, const Diverging& found,
                       const Target& target);

// Returns the cause of the most specific entry that matches. `simplest` has the simplest backend
// that shows the divergence.
std::optional<Cause> match_catalogue(Engines& engines, Engine& engine, const Diverging& reduced,
                                     const Target& simplest);

// Matches a program that reaches an entry's op only inside the compiler, as `batch_norm` reaches
// `var_mean`. The ops whose lowerings or decompositions are in `blame` count as used, and only
// entries with a cure can match.
std::optional<Cause> match_catalogue_by_blame(Engines& engines, Engine& engine,
                                              const Diverging& reduced, const Target& simplest,
                                              const std::vector<std::string>& blame);

}  // namespace gradiff
