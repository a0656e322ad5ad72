#pragma once

// Puts the user's own ops into programs.

#include "generators/selection.h"
#include "program/build/profile.h"
#include "support/rng.h"

namespace gradiff {

// Chooses the custom ops that a program which is built under `profile` may call, if any.
void draw_custom_ops(Profile& profile, const Selection& selection, Rng& rng);

// Whether the profile has custom ops, and yet none of the program's functions calls one.
bool lacks_custom_op(const Program& program, const Profile& profile);

}  // namespace gradiff
