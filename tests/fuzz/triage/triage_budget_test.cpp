#include "fuzz/triage/triage_budget.h"

#include <gtest/gtest.h>

namespace gradiff {
namespace {

// A job of 100 s, whose triage has taken 30 s for three investigations.
TriageBudget budget_after_three_investigations(std::optional<double> share) {
  TriageBudget budget(100, share);
  for (int i = 0; i < 3; ++i) budget.add_investigation(10, false);
  return budget;
}

TEST(TriageBudget, AllowsOnlyUrgentWorkBeyondTheShare) {
  const TriageBudget budget = budget_after_three_investigations(std::nullopt);
  EXPECT_EQ(budget.affordable(70, 1), TriageQueue::Scope::kUrgent);
  EXPECT_EQ(budget.affordable(80, 1), TriageQueue::Scope::kAll);
}

TEST(TriageBudget, TakesTheTimeThatIsLeftOnceTheQueueNeedsIt) {
  const TriageBudget budget = budget_after_three_investigations(std::nullopt);
  EXPECT_EQ(budget.affordable(60, 3), TriageQueue::Scope::kUrgent);
  EXPECT_EQ(budget.affordable(60, 4), TriageQueue::Scope::kSilentFirst);
}

TEST(TriageBudget, LeavesTheFirstHalfToTheSearchHoweverLongTheQueueIs) {
  EXPECT_EQ(budget_after_three_investigations(std::nullopt).affordable(49, 100),
            TriageQueue::Scope::kUrgent);
}

TEST(TriageBudget, KeepsToAShareThatTheUserGave) {
  EXPECT_EQ(budget_after_three_investigations(0.4).affordable(60, 100),
            TriageQueue::Scope::kUrgent);
  EXPECT_FALSE(TriageBudget(100, 0.0).allows_any_triage());
  EXPECT_TRUE(TriageBudget(100, std::nullopt).allows_any_triage());
}

TEST(TriageBudget, HoldsInductorsFailuresBackOnceTheyHaveHadTheirPart) {
  TriageBudget budget(100, std::nullopt);
  budget.add_investigation(5, true);
  EXPECT_EQ(budget.affordable(50, 1), TriageQueue::Scope::kSilent);
  EXPECT_EQ(budget.affordable(70, 1), TriageQueue::Scope::kAll);
}

TEST(TriageBudget, HasNoLimitInAJobWithoutOne) {
  TriageBudget budget(std::nullopt, 0.1);
  budget.add_investigation(500, true);
  EXPECT_EQ(budget.affordable(501, 1), TriageQueue::Scope::kAll);
}

}  // namespace
}  // namespace gradiff
