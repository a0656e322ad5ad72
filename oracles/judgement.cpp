#include "oracles/judgement.h"

#include <array>

namespace gradiff {

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"agree",        "rounding", "diverge", "inconclusive",
                              "not_compiled", "skipped",  "invalid"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::string_view name_of(DivergenceKind kind) {
  constexpr std::array kNames{"value",     "gradient", "structure", "state",
                              "exception", "crash",    "hang"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace gradiff
