#include "runtime/native/native_test.h"

namespace gradiff {
namespace {

using NativeOverflow = NativeTest;

TEST_F(NativeOverflow, GivesAProductItsTrueSignWhereItsTermsOverflowBothWays) {
  const std::string source = R"(a = literal(f32, [1, 2], [2e19, 9e19])
b = literal(f32, [2, 1], [2e19, -2e19])
y = mm(a, b))";
  EXPECT_EQ(eager(source, "y")[0], -INFINITY);
}

TEST_F(NativeOverflow, NormalisesValuesWhoseSquaresOverflowFloat32) {
  EXPECT_EQ(eager("a = literal(f32, [1, 1, 2], [3e19, -3e19])\ny = instance_norm(a)", "y")[1], -1);
}

}  // namespace
}  // namespace gradiff
