// Tests every device's kernels with one suite, against plain loops in double precision.
#include "runtime/native/core/kernels.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "runtime/array.h"
#include "runtime/native/core/raw_tensor.h"
#include "runtime/native/core/reference_kernels.h"
#include "support/error.h"

namespace gradiff::native {
namespace {

class KernelTest : public testing::TestWithParam<std::tuple<Device, DType>> {
 protected:
  void SetUp() override {
    try {
      kernels = std::get<0>(GetParam()) == Device::kCpu ? make_cpu_kernels() : make_cuda_kernels();
    } catch (const EnvironmentError& lack) {
      // A missing GPU normally skips the CUDA tests. scripts/gpu-check sets GRADIFF_REQUIRE_GPU to
      // make it a failure, so that the script cannot pass without running them.
      ASSERT_EQ(std::getenv("GRADIFF_REQUIRE_GPU"), nullptr) << lack.what();
      GTEST_SKIP() << lack.what() << "\nSKIPPED: CUDA kernels (no GPU, or not built)";
    }
  }

  Buffer upload(const Values& values) {
    Buffer buffer = blank(values.size());
    kernels->upload(values, buffer);
    return buffer;
  }

  Buffer blank(size_t size) { return kernels->allocate(dtype, static_cast<int>(size)); }

  Values download(const Buffer& buffer) {
    Values values(buffer.size);
    kernels->download(buffer, values);
    return values;
  }

  void expect_near(const Buffer& actual, const Values& expected, double slack = 0) {
    const Values values = download(actual);
    ASSERT_EQ(values.size(), expected.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const double wanted = round_to(dtype, expected[i]);
      if (values[i] == wanted || (std::isnan(values[i]) && std::isnan(wanted))) continue;
      const double unit = std::max(epsilon(dtype), 16 * std::min(epsilon(dtype), 0x1p-23));
      ASSERT_NEAR(values[i], wanted, unit * (1 + std::abs(wanted)) + slack) << "at " << i;
    }
  }

  std::unique_ptr<Kernels> kernels;
  DType dtype = std::get<1>(GetParam());
  KernelOptions exact{.tf32_convolutions = false};
};

TEST_P(KernelTest, RoundsToNearestEvenAndOverflows) {
  const Values values{1 + epsilon(dtype) / 2, 1 + 3 * epsilon(dtype) / 2, 1e39, -7e4, 1e-7, 0.1};
  const Values stored = download(upload(values));
  for (size_t i = 0; i < values.size(); ++i) EXPECT_EQ(stored[i], round_to(dtype, values[i]));
  const Buffer narrow = kernels->allocate(DType::kBF16, 1);
  kernels->convert(upload({1 + 0x1p-9}), narrow);
  EXPECT_EQ(download(narrow), Values{1});
}

TEST_P(KernelTest, Ramps) {
  const Buffer out = blank(3);
  kernels->ramp(2, -0.5, out);
  expect_near(out, {2, 1.5, 1});
}

TEST_P(KernelTest, MapsEveryFunctionAndDerivative) {
  Values x = samples(600, 1);
  x[0] = NAN;
  const Values y = samples(600, 2);
  const Values g = samples(600, 3);
  const Buffer on_x = upload(x), on_y = upload(y), on_g = upload(g), out = blank(x.size());
  for (uint8_t id = 0; id <= static_cast<uint8_t>(scalar::All::id_of<scalar::Huber>()); ++id) {
    for (const auto part : {scalar::Part::kValue, scalar::Part::kByX, scalar::Part::kByY}) {
      const MapSpec spec{scalar::FunctionId{id}, part, 1, 0.5};
      scalar::with_formula(spec.function, part, [&]<class Formula>(Formula) {
        for (const bool has_y : {false, true}) {
          SCOPED_TRACE(testing::Message() << +id << " " << static_cast<int>(part) << " " << has_y);
          Values expected;
          for (size_t i = 0; i < x.size(); ++i) {
            expected.push_back(
                Formula::at(scalar::Point<double>{x[i], has_y ? y[i] : 0.5, 1}, g[i]));
          }
          kernels->map(spec, on_x, has_y ? &on_y : nullptr,
                       part == scalar::Part::kValue ? nullptr : &on_g, out);
          expect_near(out, expected);
        }
      });
    }
  }
}

TEST_P(KernelTest, GathersAndScattersThroughStrides) {
  const Buffer in = upload({1, 2, 3, 4, 5, 6});
  const Buffer out = blank(6);
  kernels->gather({2, {3, 2}, {-1, 3}, 2}, in, out);
  expect_near(out, {3, 6, 2, 5, 1, 4});
  const Buffer reduced = blank(3);
  kernels->scatter(broadcasting({3}, {2, 3}), Combine::kSum, in, reduced);
  expect_near(reduced, {5, 7, 9});
  kernels->scatter(broadcasting({3, 1}, {3, 2}), Combine::kMax, upload({-1, -2, NAN, 4, 5, NAN}),
                   reduced);
  expect_near(reduced, {-1, NAN, NAN});
}

TEST_P(KernelTest, MultipliesWithEachTransposeAndWithABias) {
  for (const ProductSpec& spec : product_specs()) {
    const Values left = samples(spec.batch * spec.m * spec.k, 1);
    const Values right = samples(spec.batch * spec.k * spec.n, 2);
    Values expected = reference_product(spec, left, right);
    const Buffer out = blank(expected.size());
    kernels->product(spec, exact, upload(left), upload(right), nullptr, out);
    expect_near(out, expected);
    if (spec.batch > 1) continue;
    const Values bias = samples(spec.n, 3);
    const Buffer on_bias = upload(bias);
    for (size_t i = 0; i < expected.size(); ++i) expected[i] += bias[i % spec.n];
    kernels->product(spec, exact, upload(left), upload(right), &on_bias, out);
    expect_near(out, expected);
  }
}

// The TF32 tests have their own fixture, because TF32 applies only to float32.
class Float32KernelTest : public KernelTest {};

TEST_P(Float32KernelTest, UsesTf32OnlyWhenAsked) {
  constexpr int kSide = 64;
  const double fine = 1 + 0x1p-16;
  const Buffer left = upload(Values(kSide * kSide, fine)), right = upload(Values(kSide * kSide, 1));
  const Buffer out = blank(kSide * kSide);
  kernels->product({1, kSide, kSide, kSide}, exact, left, right, nullptr, out);
  EXPECT_EQ(download(out)[0], kSide * fine);
  kernels->product({1, kSide, kSide, kSide}, {.tf32_products = true}, left, right, nullptr, out);
  EXPECT_NEAR(download(out)[0], kSide * fine, kSide * 0x1p-10);
}

// Returns the further error of cuDNN's non-fused Winograd algorithm, and 0 for any other. It mixes
// the values of a whole tile in float32 with coefficients of very different sizes, so the error of
// a small result is in proportion to the largest result. In a simulation with 4x4 tiles, it was
// under 20 epsilons of that result in 99% of the convolutions.
double tile_error(ConvolutionPart part, const KernelOptions& options, const Values& results) {
  // These are the values of CUDNN_CONVOLUTION_*_ALGO_WINOGRAD_NONFUSED.
  const int winograd = part == ConvolutionPart::kOutput ? 7 : 5;
  if (options.convolution_algorithm != winograd) return 0;
  const auto [least, most] = std::ranges::minmax(results);
  return 64 * epsilon(DType::kF32) * std::max(-least, most);
}

TEST_P(KernelTest, ConvolvesForwardAndBackInEachLayoutAndAlgorithm) {
  for (const ConvolutionSpec& spec : convolution_specs()) {
    const std::array<Values, 3> given = convolution_samples(spec);
    for (size_t part = 0; part < 3; ++part) {
      const auto wanted = static_cast<ConvolutionPart>(part);
      const Values expected = reference_convolution(spec, wanted, given);
      const Buffer first = upload(given[part == 0 ? 1 : 0]),
                   second = upload(given[part == 2 ? 1 : 2]);
      for (int variant = 0; variant < 18; ++variant) {
        SCOPED_TRACE(testing::Message() << "part " << part << ", variant " << variant);
        KernelOptions options = exact;
        options.channels_last = variant % 2 == 1;
        if (variant >= 2) options.convolution_algorithm = variant / 2 - 1;
        const Buffer out = blank(expected.size());
        try {
          kernels->convolve(spec, wanted, options, first, second, out);
        } catch (const Unsupported& what) {
          ASSERT_TRUE(options.convolution_algorithm) << what.what();
          continue;
        }
        // The tolerance is wide, because cuDNN's Winograd and FFT algorithms round intermediate
        // results.
        const double slack = 200 * epsilon(dtype);
        expect_near(out, expected, slack + tile_error(wanted, options, expected));
      }
    }
  }
}

std::string device_and_dtype(const testing::TestParamInfo<KernelTest::ParamType>& test) {
  return std::string(name_of(std::get<0>(test.param))) + "_" +
         std::string(name_of(std::get<1>(test.param)));
}

INSTANTIATE_TEST_SUITE_P(Devices, KernelTest,
                         testing::Combine(testing::Values(Device::kCpu, Device::kCuda),
                                          testing::ValuesIn(kFloats.list())),
                         device_and_dtype);
INSTANTIATE_TEST_SUITE_P(Devices, Float32KernelTest,
                         testing::Combine(testing::Values(Device::kCpu, Device::kCuda),
                                          testing::Values(DType::kF32)),
                         device_and_dtype);

}  // namespace
}  // namespace gradiff::native
