#include "program/ir/dtype.h"

#include <gtest/gtest.h>

namespace gradiff {
namespace {

using enum DType;

// The expected values are those of `torch.promote_types`.
TEST(DType, PromotesAsPyTorchDoes) {
  const std::vector<std::array<DType, 3>> cases{
      {kBool, kU8, kU8},  {kU8, kI8, kI16},      {kU8, kI16, kI16},   {kI32, kI64, kI64},
      {kI64, kF16, kF16}, {kBool, kBF16, kBF16}, {kF16, kBF16, kF32}, {kBF16, kF32, kF32},
      {kF16, kF64, kF64}, {kI8, kI8, kI8}};
  for (const auto& [a, b, promoted] : cases) {
    EXPECT_EQ(promote(a, b), promoted) << name_of(a) << " with " << name_of(b);
    EXPECT_EQ(promote(b, a), promoted) << name_of(b) << " with " << name_of(a);
  }
}

TEST(DType, SetsFollowFromTheTraits) {
  EXPECT_EQ(promote(kC64, kF64), kC128);
  EXPECT_EQ(promote(kI64, kC64), kC64);
  EXPECT_EQ(kFloats.list(), (std::vector{kF16, kBF16, kF32, kF64}));
  EXPECT_EQ(kAllDTypes.list().size(), kDTypeTraits.size());
  EXPECT_TRUE(is_half(kBF16));
  EXPECT_FALSE(is_half(kI16));
}

}  // namespace
}  // namespace gradiff
