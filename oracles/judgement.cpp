#include "oracles/judgement.h"

#include <algorithm>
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

bool Judgement::agrees_after(const Judgement& before) const {
  if (agrees()) return true;
  // A call that raises an exception is not counted, and neither are the calls after it.
  const bool raised = before.divergence && before.divergence->kind == DivergenceKind::kException;
  return verdict == Verdict::kNotCompiled && calls_without_graph > 0 &&
         calls_with_graph >= std::max(before.calls_with_graph, raised ? 1 : 0);
}

}  // namespace gradiff
