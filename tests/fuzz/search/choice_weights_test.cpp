#include "fuzz/search/choice_weights.h"

#include <gtest/gtest.h>

namespace gradiff {
namespace {

TEST(ChoiceWeights, FavourWhatIsUntriedOrStillRewarding) {
  ChoiceWeights weights;
  for (int turn = 0; turn < 5; ++turn) {
    for (int other = 0; other < 10; ++other) weights.record({"exhausted"}, 1, 1);
    weights.record({"rewarding"}, 500, 1);
  }
  EXPECT_LT(weights.weight("exhausted"), 1);
  EXPECT_GT(weights.weight("rewarding"), 10);
  EXPECT_GT(weights.weight("untried"), 10);
}

}  // namespace
}  // namespace gradiff
