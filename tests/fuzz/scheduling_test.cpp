#include <gmock/gmock.h>

#include "fuzz/feedback.h"
#include "fuzz/triage_queue.h"
#include "programs.h"
#include "support/text.h"

namespace gradiff {
namespace {

TEST(Feedback, ChangesWithTheContextOfBackwardButNotWithSeeds) {
  const auto feedback = [](const std::string& source) {
    return feedback_of(parse(source), Device::kCpu);
  };
  EXPECT_EQ(feedback(kIsland), feedback(replace_all(kIsland, "seed=1", "seed=9")));
  EXPECT_THAT(
      feedback(replace_all(kIsland, "backward(loss)", "autocast(bf16) {\nbackward(loss)\n}")),
      testing::Not(testing::IsSubsetOf(feedback(kIsland))));
}

TEST(TriageQueue, PutsNewSilentErrorsFirstAndRepeatsLast) {
  TriageQueue queue;
  for (int i = 0; i < 2; ++i) {
    queue.push({{}, "None", DivergenceKind::kStructure});
    queue.push({{}, "wrong gradient", DivergenceKind::kGradient});
  }
  queue.push({{}, "KeyError", DivergenceKind::kException});
  EXPECT_EQ(queue.take(true)->likeness, "wrong gradient");
  EXPECT_FALSE(queue.take(true));
  std::vector<std::string> order;
  while (const auto entry = queue.take(false)) order.push_back(entry->likeness);
  EXPECT_THAT(order, testing::ElementsAre("wrong gradient", "None", "KeyError", "None"));
}

}  // namespace
}  // namespace gradiff
