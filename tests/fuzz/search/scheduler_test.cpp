#include "fuzz/search/scheduler.h"

#include <gmock/gmock.h>

#include <map>

namespace gradiff {
namespace {

Plan plan_for(const std::vector<std::string>& backends) {
  Plan plan;
  for (const std::string& backend : backends) plan.targets.push_back({backend});
  return plan;
}

TEST(Scheduler, IgnoresTimingsWithoutATimeLimit) {
  Scheduler scheduler(plan_for({"aot_eager", "inductor"}));
  for (const size_t expected : {0, 1, 0, 1}) {
    EXPECT_EQ(scheduler.next_target(), expected);
    scheduler.record(expected, Strategy::kFresh, expected == 0 ? 100 : 1, 0);
  }
}

TEST(Scheduler, TurnsToTheStrategyThatHasHadLeastTime) {
  Plan plan = plan_for({"inductor"});
  plan.seconds = 60;
  Scheduler scheduler(plan);
  scheduler.record(0, Strategy::kFresh, 10, 1);
  scheduler.record(0, Strategy::kBatched, 10, 1);
  Rng rng(1);
  EXPECT_EQ(scheduler.next_strategy(0, rng), Strategy::kMutation);
}

TEST(Scheduler, GivesInductorMostOfTheTimeForAllBackendsEvenIfOnlyOthersEarnRewards) {
  Plan plan =
      plan_for({"eager", "aot_eager", "aot_eager_decomp_partition", "inductor", "inductor_triton"});
  plan.seconds = 3600;
  plan.is_for_all_backends = true;
  Scheduler scheduler(plan);
  std::map<bool, int> seconds;
  for (int turn = 0; turn < 2000; ++turn) {
    const size_t target = scheduler.next_target();
    const bool is_inductor = plan.targets[target].is_inductor();
    scheduler.record(target, Strategy::kFresh, 1, is_inductor ? 0 : 100);
    ++seconds[is_inductor];
  }
  EXPECT_GT(seconds[true], seconds[false]);
}

}  // namespace
}  // namespace gradiff
