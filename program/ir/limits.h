#pragma once

#include <cstddef>
#include <cstdint>

// The limits on a program's size, which docs/language.md states to users. A limit may rise but
// never fall, because stored programs must keep opening.
namespace gradiff::limits {

inline constexpr size_t kFileBytes = 1U << 20U;
inline constexpr size_t kStatements = 2000;
// The most statements that a program may execute. A function's statements count once for each call.
inline constexpr size_t kExecutedStatements = 10000;
// The deepest that scopes, calls or lists may nest.
inline constexpr int kNesting = 16;
inline constexpr int kRank = 8;
inline constexpr int64_t kTensorElements = int64_t{1} << 24U;
inline constexpr int64_t kProgramElements = int64_t{1} << 26U;
// The limit on an integer argument of an op, such as a size or a dim. It is small enough that
// computing a result's shape cannot overflow.
inline constexpr int64_t kAttribute = int64_t{1} << 24U;

}  // namespace gradiff::limits
