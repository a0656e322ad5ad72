#pragma once

// How much a divergence would hurt a user, which decides the order of findings.

#include <cstdint>
#include <optional>
#include <string_view>

namespace gradiff {

// The most harmful comes first.
enum class Harm : uint8_t {
  // A silent wrong result or gradient, from finite inputs and default settings.
  kWrongNumber,
  kWrongNumberWithSettings,
  // Something else is silently wrong, such as a dtype, aliasing or `requires_grad`.
  kWrongProperty,
  kMissingError,
  // An exception, a crash or a hang, which users notice by themselves.
  kFailure,
  // The divergence needs NaN, infinite or extreme inputs, or inputs that share memory.
  kCornerCase,
  kDocumented,
};

// The name in `finding.json`, such as "wrong_number".
std::string_view name_of(Harm harm);
std::optional<Harm> find_harm(std::string_view name);

// Returns the harm of a finding of this `kind` from ordinary inputs and default settings.
Harm harm_of_kind(std::string_view kind);

}  // namespace gradiff
