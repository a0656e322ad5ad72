#include "support/rng.h"

#include <gtest/gtest.h>

namespace gradiff {
namespace {

TEST(Rng, IsSplitMix64) { EXPECT_EQ(Rng(0).next(), 0xe220a8397b1dcdafU); }

TEST(Rng, NeverDrawsAZeroWeight) {
  Rng rng(1);
  for (int i = 0; i < 1000; ++i) EXPECT_EQ(rng.weighted({0, 2, 0, 1, 0}) % 2, 1);
}

}  // namespace
}  // namespace gradiff
