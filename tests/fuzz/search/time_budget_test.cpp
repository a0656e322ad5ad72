#include "fuzz/search/time_budget.h"

#include <gtest/gtest.h>

#include <array>

namespace gradiff {
namespace {

TEST(TimeBudget, FollowsTheRewardButStarvesNoAlternative) {
  TimeBudget budget({1, 1});
  std::array<double, 2> seconds{};
  for (int turn = 0; turn < 2000; ++turn) {
    const size_t chosen = budget.next();
    const double cost = chosen == 0 ? 0.2 : 3;
    budget.record(chosen, cost, chosen == 0 ? 1 : 0);
    seconds.at(chosen) += cost;
  }
  EXPECT_NEAR(seconds[0] / (seconds[0] + seconds[1]), 2.0 / 3, 0.03);
}

}  // namespace
}  // namespace gradiff
