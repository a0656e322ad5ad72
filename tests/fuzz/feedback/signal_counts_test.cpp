#include "fuzz/feedback/signal_counts.h"

#include <gmock/gmock.h>

namespace gradiff {
namespace {

constexpr SignalDomain kFusions{.name = "fusion"};
constexpr SignalDomain kPatterns{.name = "pattern"};

TEST(SignalCounts, ReportsEachSignalAsNewOnce) {
  SignalCounts counts;
  EXPECT_EQ(counts.add({{&kFusions, 7}, {&kFusions, 7}}), (Signals{{&kFusions, 7}}));
  EXPECT_THAT(counts.add({{&kFusions, 7}}), testing::IsEmpty());
  EXPECT_EQ(counts.add({{&kFusions, 7}, {&kFusions, 8}, {&kFusions, 8}}),
            (Signals{{&kFusions, 8}}));
}

TEST(SignalCounts, KeepsEqualIdsOfDifferentDomainsApart) {
  SignalCounts counts;
  counts.add({{&kFusions, 7}});
  EXPECT_EQ(counts.rarity({{&kPatterns, 7}}), 1);
  EXPECT_EQ(counts.add({{&kPatterns, 7}}).size(), 1);
}

TEST(SignalCounts, RarityFallsWithEachSighting) {
  SignalCounts counts;
  const Signals seen{{&kFusions, 1}};
  EXPECT_EQ(counts.rarity(seen), 1);
  counts.add(seen);
  EXPECT_EQ(counts.rarity(seen), 0.5);
  counts.add(seen, 2);
  EXPECT_EQ(counts.rarity(seen), 0.25);
  EXPECT_EQ(counts.rarity({{&kFusions, 1}, {&kFusions, 2}}), 1.25);
}

}  // namespace
}  // namespace gradiff
