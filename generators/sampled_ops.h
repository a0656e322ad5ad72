#pragma once

// Puts calls of sampled ops, which are the user's custom ops and OpInfo's, into generated programs.

#include "generators/selection.h"
#include "program/build/builder.h"

namespace gradiff {

// Sometimes lets the program call a few of the selection's sampled ops.
void draw_sampled_ops(Profile& profile, const Selection& selection, Rng& rng);

// Whether the profile has sampled ops, but none of the program's functions calls one.
bool lacks_sampled_op(const Program& program, const Profile& profile);

// Emits a call that eager rejects, from the error inputs of one of the profile's sampled ops.
// Throws RuleError if that op has none.
void add_rejected_sample(Builder& b);

}  // namespace gradiff
