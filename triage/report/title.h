#pragma once

// A finding's title says what is wrong, in which ops, under what condition and at which stage.
// Nothing hashes or searches a title, so its words may change between releases.

#include <string>

#include "triage/explain/explain.h"

namespace gradiff {

// Returns a title such as "Wrong gradient of `unfold` in bfloat16 (AOTAutograd)". A divergence with
// a known cause has that cause's title and name. A planted fault's title starts with "(planted)".
// `program` should be reduced, and `explanation` must be of a divergence.
std::string title_of(const Program& program, const Target& target, const Explanation& explanation);

}  // namespace gradiff
