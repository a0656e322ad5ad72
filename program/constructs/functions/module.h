#pragma once

#include "program/build/builder.h"

namespace gradiff {

inline constexpr Feature kModule{.name = "module",
                                 .share = 0.2,
                                 .description = "nn.Module with parameters and buffers",
                                 .companion = &kRepeatCall,
                                 .is_costly = true,
                                 .is_native = true};

// Defines an `nn.Module` whose forward `fill` emits, then emits a call of it and returns that call.
// `wrappers` holds any wrappers to apply besides `module`, such as `compile`.
Statement call_new_module(Builder& b, Block wrappers, const Fill& fill);

}  // namespace gradiff
