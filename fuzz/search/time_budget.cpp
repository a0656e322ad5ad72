#include "fuzz/search/time_budget.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gradiff {
namespace {

constexpr double kHalfLifeSeconds = 120;
// This is added to times and to reward rates, to avoid a division by zero before anything has run
// or when nothing has earned a reward.
constexpr double kEpsilon = 1e-3;

}  // namespace

TimeBudget::TimeBudget(const std::vector<double>& shares) {
  const double total = std::reduce(shares.begin(), shares.end());
  for (const double share : shares) alternatives_.push_back({share / total});
}

size_t TimeBudget::next() const {
  const auto rate = [](const Alternative& each) {
    return each.reward / (each.seconds + kEpsilon) + kEpsilon;
  };
  double total = 0;
  for (const Alternative& each : alternatives_) total += rate(each);
  const auto used = [&](const Alternative& each) {
    return each.seconds / (2 * each.share + rate(each) / total);
  };
  return std::ranges::min_element(alternatives_, {}, used) - alternatives_.begin();
}

void TimeBudget::record(size_t alternative, double seconds, double reward) {
  const double kept = std::exp2(-seconds / kHalfLifeSeconds);
  for (Alternative& each : alternatives_)
    each = {each.share, each.seconds * kept, each.reward * kept};
  alternatives_[alternative].seconds += seconds;
  alternatives_[alternative].reward += reward;
}

}  // namespace gradiff
