#pragma once

#include "generators/selection.h"
#include "program/build/profile.h"
#include "support/rng.h"

namespace gradiff {

// Draws the features, op weights, sizes and dtype for one program, within the user's selection.
Profile draw_profile(const Selection& selection, Rng& rng);

// Turns a feature on or off in one program's profile, together with the moves that generate it.
void set_feature(Profile& profile, const Feature& feature, bool is_on);

}  // namespace gradiff
