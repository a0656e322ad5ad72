#pragma once

#include "program/build/builder.h"

namespace gradiff {

inline constexpr Feature kModule{.name = "module",
                                 .share = 0.2,
                                 .description = "nn.Module with parameters and buffers",
                                 .companion = &kRepeatCall,
                                 .is_costly = true,
                                 .is_native = true};

// Defines a module with these further wrappers from what `fill` emits, and calls it. Returns the
// call.
Statement call_new_module(Builder& b, Block wrappers, const Fill& fill);

}  // namespace gradiff
