#include "fuzz/search/time_budget.h"

#include <algorithm>
#include <cmath>

namespace gradiff {
namespace {

constexpr double kHalfLifeSeconds = 120;
// Keeps the rates defined before anything has run, and once nothing yields.
constexpr double kLittle = 1e-3;

}  // namespace

size_t TimeBudget::next() const {
  const auto rate = [](const Arm& arm) { return arm.yield / (arm.seconds + kLittle) + kLittle; };
  double total = 0;
  for (const Arm& arm : arms_) total += rate(arm);
  const auto used = [&](const Arm& arm) {
    return arm.seconds / (1 / static_cast<double>(arms_.size()) + rate(arm) / total);
  };
  return std::ranges::min_element(arms_, {}, used) - arms_.begin();
}

void TimeBudget::record(size_t arm, double seconds, double yield) {
  const double kept = std::exp2(-seconds / kHalfLifeSeconds);
  for (Arm& each : arms_) each = {each.seconds * kept, each.yield * kept};
  arms_[arm].seconds += seconds;
  arms_[arm].yield += yield;
}

}  // namespace gradiff
