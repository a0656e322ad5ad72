#pragma once

#include "program/build/features.h"

namespace gradiff {

inline constexpr Feature kNestedCall{
    .name = "nested_call",
    .share = 0.2,
    .description = "functions, compiled or not, called from compiled ones",
    .is_costly = true,
    .is_native = true};

}  // namespace gradiff
