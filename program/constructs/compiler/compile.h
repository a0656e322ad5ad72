#pragma once

#include "program/build/builder.h"

namespace gradiff {

inline constexpr Feature kCompileOptions{.name = "compile_options",
                                         .share = 0.3,
                                         .description = "dynamic, fullgraph and mode",
                                         .is_costly = true,
                                         .is_native = true};

inline constexpr Feature kFalseAssumption{
    .name = "false_assumption",
    .share = 0.18,
    .description = "backward_pass_autocast left at its default or drawn at random",
    .is_costly = true,
    .is_native = true};

// Makes a `compile` wrapper. It usually gets random options, such as `dynamic`, if the program has
// the feature `compile_options`.
Statement draw_compile(Builder& b);

}  // namespace gradiff
