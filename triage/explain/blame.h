#pragma once

// Finds the part of the compiler that is to blame for a divergence, by turning parts off.

#include <string>
#include <vector>

#include "triage/confirm/find_cause.h"

namespace gradiff {

// Returns parts such that turning off any one of them removes the divergence, the likeliest culprit
// first. `simplest` has the simplest backend that shows the divergence. The result is empty if
// that backend has no parts, or if no experiment could tell.
std::vector<std::string> find_blame(Engine& engine, const Diverging& reduced,
                                    const Target& simplest);

}  // namespace gradiff
