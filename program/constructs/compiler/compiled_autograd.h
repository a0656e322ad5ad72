#pragma once

#include "program/build/features.h"
#include "program/check/context.h"

namespace gradiff {

inline constexpr Feature kCompiledAutograd{
    .name = "compiled_autograd",
    .share = 0.1,
    .description = "compiled autograd, by flag, lambda or context manager",
    .is_costly = true,
    .is_native = true,
    .needs_dynamo = true};

// Compiled autograd can be switched on only outside compiled functions, and only if it is still
// off.
inline bool may_start_compiled_autograd(const Context& context) {
  return context.compiled.empty() && !context.compiled_autograd;
}

}  // namespace gradiff
