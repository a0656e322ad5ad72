#pragma once

#include "program/build/builder.h"

namespace gradiff {

inline constexpr Feature kAutocast{
    .name = "autocast",
    .share = 0.55,
    .description = "autocast scopes, around and inside calls and backward",
    .is_native = true};

// An `autocast` scope with random options and no body.
Statement draw_autocast(Builder& b);

}  // namespace gradiff
