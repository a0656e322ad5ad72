#include "runtime/native/aot/faults.h"

#include <fmt/core.h>

#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff::native {

const std::array<FaultInfo, kFaultCount>& all_faults() {
  using enum Fault;
  static constexpr std::array<FaultInfo, kFaultCount> kAll{{
      {kDroppedCast, "dropped_cast", "tracing leaves out a cast to float64", "to"},
      {kIgnoredDetach, "ignored_detach", "tracing takes detach for clone", "detach"},
      {kIgnoredNoGrad, "ignored_no_grad", "tracing does not enter no_grad", "no_grad"},
      {kStaleAutocastGuard, "stale_autocast_guard", "the guards leave out the autocast state"},
      {kStaleNumberGuard, "stale_number_guard", "the guards leave out Python numbers"},
      {kStaleGradGuard, "stale_grad_guard", "the guards leave out requires_grad"},
      {kAutocastLostAtBreak, "autocast_lost_at_break", "a graph break switches autocast off",
       "graph_break"},
      {kLostAccumulation, "lost_accumulation", "a traced backward keeps one of two gradients"},
      {kZerosForNone, "zeros_for_none", "an input that gets no gradient gets zeros"},
      {kMergedConstants, "merged_constants", "common subexpressions may differ in a constant"},
      {kDroppedBias, "dropped_bias", "epilogue fusion forgets the bias"},
      {kSkippedTranspose, "skipped_transpose", "transposing a square matrix counts as a no-op"},
      {kWrongSavedValue, "wrong_saved_value",
       "a product's two operands are saved in each other's place"},
      {kNarrowSavedValue, "narrow_saved_value", "a convolution's operands are saved in bfloat16"},
      {kHookRunTwice, "hook_run_twice", "compiled autograd runs each hook twice"},
  }};
  return kAll;
}

Faults::Faults(std::string_view list) {
  const auto names =
      map_to_vector(all_faults(), [](const FaultInfo& info) { return std::string(info.name); });
  for (const std::string& name : split(list, ',')) {
    const auto found = std::ranges::find(names, name);
    if (name == "all") {
      planted_.set();
    } else if (found != names.end()) {
      planted_.set(static_cast<size_t>(all_faults()[found - names.begin()].fault));
    } else {
      throw InputError(fmt::format("there is no fault '{}' to plant; there are {}", printable(name),
                                   join(names)));
    }
  }
}

}  // namespace gradiff::native
