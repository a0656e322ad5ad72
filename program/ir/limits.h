#pragma once

#include <cstddef>
#include <cstdint>

// What a program may ask for. docs/language.md states these to users. They may rise but never
// fall, because stored programs must keep opening.
namespace gradiff::limits {

inline constexpr size_t kFileBytes = 1U << 20U;
inline constexpr size_t kStatements = 2000;
// Counts a function's statements once for each call.
inline constexpr size_t kExecutedStatements = 10000;
// Of scopes, calls and lists.
inline constexpr int kNesting = 16;
inline constexpr int kRank = 8;
inline constexpr int64_t kTensorElements = int64_t{1} << 24U;
inline constexpr int64_t kProgramElements = int64_t{1} << 26U;
// Of sizes, dims and other integer attributes: small enough that shape rules cannot overflow.
inline constexpr int64_t kAttribute = int64_t{1} << 24U;

}  // namespace gradiff::limits
