#include "runtime/native/native_test.h"

namespace gradiff {
namespace {

using NativeAutocast = NativeTest;

TEST_F(NativeAutocast, RunsBackwardUnderTheAutocastWhereItIsCalled) {
  const auto is_bf16 = [](const Array& array) {
    return round_to(DType::kBF16, array[0]) == array[0];
  };
  EXPECT_FALSE(is_bf16(eager("y = mm(x, w)\nbackward(y, c)", "x.grad")));
  EXPECT_TRUE(is_bf16(eager("y = mm(x, w)\nautocast(bf16) {\nbackward(y, c)\n}", "x.grad")));
}

TEST_F(NativeAutocast, FollowsEachDevicesAutocastPolicy) {
  const std::string source = "autocast(inherit) {\ny = mm(x, w)\nz = softmax(y, 0)\n}";
  EXPECT_EQ(eager(source, "z").type.dtype, DType::kBF16);
  EXPECT_EQ(eager(source, "y", Device::kCuda).type.dtype, DType::kF16);
  EXPECT_EQ(eager(source, "z", Device::kCuda).type.dtype, DType::kF32);
}

TEST_F(NativeAutocast, SumsACachedWeightsGradientsInTheLowerPrecision) {
  const auto sums_in_bf16 = [&](const std::string& cache) {
    const Array gradient = eager("autocast(bf16, cache_enabled=" + cache +
                                     ") {\na = mm(x, w)\nb = mm(a, w)\n}\nbackward(b, c)",
                                 "w.grad");
    bool all = true;
    for (size_t i = 0; i < gradient.size(); ++i)
      all &= round_to(DType::kBF16, gradient[i]) == gradient[i];
    return all;
  };
  EXPECT_TRUE(sums_in_bf16("true"));
  EXPECT_FALSE(sums_in_bf16("false"));
}

}  // namespace
}  // namespace gradiff
