#include "fuzz/search/scheduler.h"

#include <gmock/gmock.h>

namespace gradiff {
namespace {

Plan inductor_plan() { return {.targets = {Target{std::string(inductor_backend().name)}}}; }

TEST(Scheduler, AddsAPassesOnlyRouteUnlessUnguidedOrRecording) {
  EXPECT_TRUE(Scheduler(inductor_plan()).routes().at(1).is_passes_only());
  Plan unguided = inductor_plan();
  unguided.is_guided = false;
  EXPECT_EQ(Scheduler(unguided).routes().size(), 1);
  Plan recording = inductor_plan();
  recording.record = "runs.jsonl";
  EXPECT_EQ(Scheduler(recording).routes().size(), 1);
}

TEST(Scheduler, IgnoresTimingsWithoutATimeLimit) {
  Scheduler scheduler(inductor_plan());
  scheduler.record(0, Strategy::kFresh, 100, 0);
  EXPECT_EQ(scheduler.next_route(0), 0);
  EXPECT_EQ(scheduler.next_route(1), 1);
  EXPECT_EQ(scheduler.next_route(2), 0);
}

TEST(Scheduler, TurnsToWhatHasHadLeastTimeButKeepsQueuedProgramsOnTheRealBackend) {
  Plan plan = inductor_plan();
  plan.seconds = 60;
  Scheduler scheduler(plan);
  scheduler.record(0, Strategy::kFresh, 10, 1);
  scheduler.record(0, Strategy::kBatched, 10, 1);
  Rng rng(1);
  EXPECT_EQ(scheduler.next_strategy(rng), Strategy::kMutation);
  EXPECT_EQ(scheduler.next_route(0), 1);
  EXPECT_EQ(scheduler.next_full_route(0), 0);
}

}  // namespace
}  // namespace gradiff
