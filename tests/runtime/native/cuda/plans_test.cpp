// Tests the arguments that gradiff computes for cuBLAS and cuDNN calls, without a GPU. A plain loop
// stands in for each call, and interprets the arguments as the library's manual says.
#include "runtime/native/cuda/plans.h"

#include <gtest/gtest.h>

#include "runtime/native/core/reference_kernels.h"

namespace gradiff::native::cuda {
namespace {

// Returns one element of a batch of matrices, addressed as cuBLAS does. Storage is column-major, so
// (i, j) lies at i + j * leading, where `leading` is the distance between columns.
double element(const Matrices& matrices, const Values& values, int batch, int row, int column) {
  if (matrices.transposed) std::swap(row, column);
  EXPECT_TRUE(row < matrices.rows && column < matrices.columns &&
              matrices.leading >= matrices.rows);
  return values.at(batch * matrices.batch_stride + row + column * matrices.leading);
}

Values gathered(const std::optional<Layout>& layout, const Values& values) {
  if (!layout) return values;
  const auto cpu = make_cpu_kernels();
  const Buffer in = cpu->allocate(DType::kF64, static_cast<int>(values.size()));
  const Buffer out = cpu->allocate(DType::kF64, in.size);
  cpu->upload(values, in);
  cpu->gather(*layout, in, out);
  return {out.data<double>(), out.data<double>() + out.size};
}

TEST(GemmPlan, GivesTheRowMajorProductWithTheBiasAlongItsRows) {
  for (const ProductSpec& spec : product_specs()) {
    const Values left = samples(spec.batch * spec.m * spec.k, 1);
    const Values right = samples(spec.batch * spec.k * spec.n, 2);
    const Values bias = samples(spec.n, 3);
    const GemmPlan plan = plan_gemm(spec, DType::kF32, {}, true);
    ASSERT_EQ(plan.c.rows, bias.size());
    Values c(spec.batch * spec.m * spec.n);
    for (int at = 0; at < std::ssize(c); ++at) {
      const int b = at / (plan.m * plan.n), i = at / plan.n % plan.m, j = at % plan.n;
      double& sum = c.at(b * plan.c.batch_stride + i + j * plan.c.leading) = bias[i];
      for (int k = 0; k < plan.k; ++k)
        sum += element(plan.a, right, b, i, k) * element(plan.b, left, b, k, j);
    }
    Values expected = reference_product(spec, left, right);
    for (size_t i = 0; i < expected.size(); ++i) expected[i] += bias[i % spec.n];
    EXPECT_EQ(c, expected);
  }
}

TEST(GemmPlan, StatesItsComputeTypeAndWorkspace) {
  const auto compute = [](DType dtype, bool tf32) {
    return plan_gemm({1, 2, 2, 2}, dtype, {.tf32_products = tf32}, false).compute;
  };
  EXPECT_EQ(compute(DType::kF32, false), Compute::kFloat32);
  EXPECT_EQ(compute(DType::kF32, true), Compute::kTf32);
  EXPECT_EQ(compute(DType::kF16, true), Compute::kFloat32);
  EXPECT_EQ(compute(DType::kF64, true), Compute::kFloat64);
  EXPECT_EQ(plan_gemm({1, 2, 2, 2}, DType::kF16, {}, false).workspace_bytes, 0);
  EXPECT_EQ(plan_gemm({1, 2, 2, 2}, DType::kF16, {}, true).workspace_bytes, 32 << 20);
}

TEST(ConvolutionPlan, GivesEachPartInBothLayouts) {
  for (const ConvolutionSpec& spec : convolution_specs()) {
    for (int variant = 0; variant < 6; ++variant) {
      const auto wanted = static_cast<ConvolutionPart>(variant / 2);
      const ConvolutionPlan plan =
          plan_convolution(spec, wanted, DType::kF32, {.channels_last = variant % 2 == 1});
      std::array<Values, 3> given = convolution_samples(spec);
      const Values expected = reference_convolution(spec, wanted, given);
      Strides strides;
      for (size_t t = 0; t < 3; ++t) {
        given[t] = gathered(plan.tensors[t].to_library, given[t]);
        strides[t] = plan.tensors[t].strides;
      }
      // cuDNN takes no strides for a convolution's weight, so derive them from its format. The NHWC
      // format orders the dimensions as output channel (k), row (r), column (s), input channel (c).
      const auto [k, c, r, s] = plan.tensors[1].sizes;
      strides[1] = plan.channels_last ? std::array{r * s * c, 1, s * c, c}
                                      : std::array{c * r * s, r * s, s, 1};
      EXPECT_EQ(k * c * r * s, given[1].size());
      EXPECT_EQ(gathered(plan.tensors[variant / 2].from_library,
                         reference_convolution(spec, wanted, given, strides)),
                expected);
    }
  }
}

TEST(ConvolutionPlan, NeverAsksForFloat64InChannelsLast) {
  const ConvolutionSpec spec = convolution_specs()[0];
  for (const DType dtype : kFloats.list()) {
    for (int part = 0; part < 3; ++part) {
      const ConvolutionPlan plan = plan_convolution(spec, static_cast<ConvolutionPart>(part), dtype,
                                                    {.channels_last = true});
      EXPECT_EQ(plan.channels_last, dtype != DType::kF64);
      for (const DnnTensor& tensor : plan.tensors) {
        EXPECT_EQ(tensor.strides[1] == 1, plan.channels_last);
        EXPECT_EQ(tensor.to_library.has_value(), plan.channels_last);
      }
    }
  }
}

TEST(ConvolutionPlan, HasTf32ByDefaultAndOnlyAlgorithmsThatExist) {
  const ConvolutionSpec spec = convolution_specs()[0];
  const ConvolutionPlan plain = plan_convolution(spec, ConvolutionPart::kOutput, DType::kF32, {});
  EXPECT_EQ(plain.compute, Compute::kTf32);
  EXPECT_FALSE(plain.algorithm);
  const KernelOptions last{.convolution_algorithm = 7};
  EXPECT_EQ(plan_convolution(spec, ConvolutionPart::kOutput, DType::kF32, last).algorithm, 7);
  EXPECT_EQ(plan_convolution(spec, ConvolutionPart::kInput, DType::kF32, last).algorithm, 1);
}

}  // namespace
}  // namespace gradiff::native::cuda
