// Tests corner cases in which an obvious implementation of an op would differ from PyTorch's. Each
// case runs on both the native eager engine and PyTorch, so its expected values are checked too.
#include <gtest/gtest.h>

#include <cmath>

#include "oracles/structure.h"
#include "programs.h"
#include "runtime/native/engine.h"
#include "runtime/torch/real_torch.h"

namespace gradiff {
namespace {

struct Corner {
  std::string name;
  std::string statements;
  // The label of the tensor whose values are checked.
  std::string label;
  std::vector<double> values;
};

std::vector<Corner> corners() {
  return {
      {"SoftmaxGradientOfAnInfiniteCotangent",
       R"(
x = literal(f32, [2], [0, 0], requires_grad)
c = literal(f32, [2], [inf, 1])
y = softmax(x, 0)
backward(y, c))",
       "x.grad",
       {NAN, -INFINITY}},
      {"LogsumexpGradientBesideAnInfinity",
       R"(
x = literal(f32, [2], [inf, 1], requires_grad)
y = logsumexp(x, 0)
backward(y))",
       "x.grad",
       {NAN, 0}},
      {"VarianceGradientBesideAnInfinity",
       R"(
x = literal(f32, [3], [inf, 1, 2], requires_grad)
y = var(x)
backward(y))",
       "x.grad",
       {NAN, -INFINITY, -INFINITY}},
      {"VarianceWhoseSumOfSquaresOverflowsFloat32",
       R"(
x = literal(f32, [4], [1.5e19, -1.5e19, 1.5e19, -1.5e19])
y = var(x, correction=0))",
       "y",
       {2.25e38}},
      {"NllLossIgnoresTheWeightsOfOtherClasses",
       R"(
x = literal(f32, [1, 2], [-1, -2], requires_grad)
t = literal(i64, [1], [0])
w = literal(f32, [2], [2, inf])
y = nll_loss(x, t, weight=w, reduction=sum)
backward(y))",
       "x.grad",
       {-2, 0}},
      {"LayerNormGradientOfLargeValues",
       R"(
x = literal(f32, [4], [1e18, -1e18, 1e18, -1e18], requires_grad)
c = literal(f32, [4], [1, 0, 0, 0])
y = layer_norm(x, [4])
backward(y, c))",
       "x.grad",
       {5e-19, 0, -5e-19, 0}},
      {"InstanceNormWithoutEpsGivesZerosForAConstantChannel",
       R"(
x = literal(f32, [1, 2, 2], [2, 2, 3, 1])
y = instance_norm(x, eps=0.0))",
       "y",
       {0, 0, 1, -1}},
      {"AddmmScalesBeforeItRoundsToHalfPrecision",
       R"(
x = literal(f16, [1, 1], [300])
b = literal(f16, [1, 1], [0])
y = addmm(x, x, b, alpha=0.5))",
       "y",
       {44992}},
      {"AddmmScalesItsGradientAfterTheProduct",
       R"(
x = literal(f16, [1, 1], [1], requires_grad)
w = literal(f16, [1, 1], [1024])
c = literal(f16, [1, 1], [6e-8])
y = addmm(x, w, w, alpha=0.25)
backward(y, c))",
       "x.grad",
       {0x1p-16}},
      {"AddmmPassesNanToABiasThatItIgnores",
       R"(
x = literal(f32, [1, 1], [1])
w = literal(f32, [1, 2], [1, 1])
b = literal(f32, [2], [nan, 1], requires_grad)
c = literal(f32, [1, 2], [1, nan])
y = addmm(x, w, b, beta=0)
backward(y, c))",
       "b.grad",
       {0, NAN}},
      {"AttentionScalesBeforeItsScoresOverflow",
       R"(
q = literal(f32, [1, 1, 1], [3e19])
k = literal(f32, [1, 2, 1], [3e19, 0])
v = literal(f32, [1, 2, 2], [1, 2, 3, 4])
y = scaled_dot_product_attention(q, k, v, scale=0.05))",
       "y",
       {1, 2}},
      {"HardtanhHasNoGradientAtNan",
       R"(
n = literal(f32, [1], [nan], requires_grad)
wide = expand(n, [64])
x = clone(wide)
y = hardtanh(x)
c = tensor(f32, [64], ones)
backward(y, c))",
       "n.grad",
       {0}},
      {"MaxPoolPrefersMinusInfinityToThePadding",
       R"(
x = literal(f32, [1, 1, 1], [-inf], requires_grad)
y = max_pool1d(x, 3, padding=1)
backward(y))",
       "x.grad",
       {1}},
      {"SumRoundsItsOperandToTheRequestedDtype",
       R"(
x = literal(f32, [2], [2049, -2048])
y = sum(x, dtype=f16))",
       "y",
       {0}},
      {"SumOverSeparateDimsDoesNotRoundItsOperand",
       R"(
x = literal(f32, [2, 2, 2], [2049, 0, 0, 0, 0, -2048, 0, 0])
y = sum(x, dim=[0, 2], dtype=f16))",
       "y",
       {1, 0}},
      {"MatmulRoundsTheGradientOfEachBatchThatItDoesNotFold",
       R"(
x = literal(f32, [1, 2, 1, 1], [2048, 1])
w = literal(f32, [1, 1, 1], [1], requires_grad)
y = matmul(x, w)
c = tensor(f32, [1, 2, 1, 1], ones)
autocast(f16) {
  backward(y, c)
})",
       "w.grad",
       {2049}},
      {"MatmulFoldsTheBatchForASharedRightOperand",
       R"(
x = literal(f32, [2, 1, 1], [2048, 1])
w = literal(f32, [1, 1, 1], [1], requires_grad)
y = matmul(x, w)
c = tensor(f32, [2, 1, 1], ones)
autocast(f16) {
  backward(y, c)
})",
       "w.grad",
       {2048}},
      {"MatmulFoldsTheBatchForASharedLeftOperand",
       R"(
w = literal(f32, [1, 1], [1], requires_grad)
x = literal(f32, [2, 1, 1], [2048, 1])
y = matmul(w, x)
c = tensor(f32, [2, 1, 1], ones)
autocast(f16) {
  backward(y, c)
})",
       "w.grad",
       {2048}},
      {"ALongFloat64SumKeepsTheLastBitsOfItsTerms",
       R"(
x = literal(f64, [1], [1.0000000000000568])
e = expand(x, [4096])
s = sum(e)
y = sub(s, 4096))",
       "y",
       {0x1p-32}},
      {"CatKeepsTheSignOfAZero",
       R"(
x = literal(f32, [2], [-0.0, 0.0])
c = cat([x, x])
y = reciprocal(c))",
       "y",
       {-INFINITY, INFINITY, -INFINITY, INFINITY}},
      {"AHalfPowerIsASquareRoot",
       R"(
x = literal(f32, [2], [-inf, 4])
y = pow(x, 0.5))",
       "y",
       {NAN, 2}},
      {"AHalfPowersGradientIsAReciprocalRoot",
       R"(
x = literal(f32, [2], [-0.0, 4], requires_grad)
y = pow(x, 0.5)
c = tensor(f32, [2], ones)
backward(y, c))",
       "x.grad",
       {-INFINITY, 0.25}},
  };
}

void expect_values(Engine& engine, const Corner& corner) {
  SCOPED_TRACE(corner.name);
  const Observations observed =
      engine.prepare(program_of(corner.statements), {})->run(Side::kEager);
  ASSERT_FALSE(observed.failure()) << observed.failure()->message;
  const Array actual = find_tensor(observed.steps[0], corner.label)->array.value();
  ASSERT_EQ(actual.size(), corner.values.size());
  double largest = 0;
  for (const double value : corner.values)
    largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  for (size_t i = 0; i < actual.size(); ++i) {
    const double wanted = corner.values[i];
    const bool matches =
        std::isnan(wanted) ? std::isnan(actual[i])
                           : actual[i] == wanted || std::abs(actual[i] - wanted) <= 1e-5 * largest;
    EXPECT_TRUE(matches) << "element " << i << " is " << actual[i] << ", not " << wanted;
  }
}

TEST(CornerCases, HaveTheStatedValuesNatively) {
  NativeEngine native(Device::kCpu);
  for (const Corner& corner : corners()) expect_values(native, corner);
}

TEST(CornerCases, HaveTheStatedValuesInPyTorch) {
  TorchEngine torch(real_torch());
  for (const Corner& corner : corners()) expect_values(torch, corner);
}

}  // namespace
}  // namespace gradiff
