#pragma once

// Matrix products and convolutions computed straight from their definitions, for tests to compare
// with.

#include <utility>
#include <vector>

#include "runtime/native/core/kernels.h"
#include "support/rng.h"

namespace gradiff::native {

using Values = std::vector<double>;

// Returns random odd multiples of 1/8, which every floating dtype holds exactly.
inline Values samples(int count, uint64_t seed) {
  Rng rng(seed);
  Values values(count);
  for (double& value : values) value = static_cast<double>(2 * rng.between(-8, 7) + 1) / 8;
  return values;
}

inline std::vector<ProductSpec> product_specs() {
  std::vector<ProductSpec> specs;
  for (const ProductSpec sizes :
       {ProductSpec{1, 3, 5, 7}, {4, 2, 6, 3}, {1, 1, 1, 9}, {1, 32, 16, 24}}) {
    for (const int flags : {0, 1, 2, 3}) {
      specs.push_back({sizes.batch, sizes.m, sizes.n, sizes.k, flags % 2 == 1, flags / 2 == 1});
    }
  }
  return specs;
}

inline Values reference_product(const ProductSpec& s, const Values& left, const Values& right) {
  Values out(s.batch * s.m * s.n);
  for (int at = 0; at < std::ssize(out); ++at) {
    const int b = at / (s.m * s.n), i = at / s.n % s.m, j = at % s.n;
    for (int k = 0; k < s.k; ++k) {
      out[at] += left[b * s.m * s.k + (s.transpose_left ? k * s.m + i : i * s.k + k)] *
                 right[b * s.k * s.n + (s.transpose_right ? j * s.k + k : k * s.n + j)];
    }
  }
  return out;
}

inline std::vector<ConvolutionSpec> convolution_specs() {
  return {{2, 3, 4, 1, {6, 5}, {3, 3}, {6, 5}, {1, 1}, {1, 1}, {1, 1}},
          {2, 4, 6, 2, {7, 8}, {2, 3}, {4, 4}, {2, 1}, {1, 0}, {1, 2}}};
}

// Returns sample values for a convolution's input, weight and output, in that order.
inline std::array<Values, 3> convolution_samples(const ConvolutionSpec& s) {
  return {samples(s.batch * s.channels * s.input[0] * s.input[1], 1),
          samples(s.outputs * s.channels / s.groups * s.kernel[0] * s.kernel[1], 2),
          samples(s.batch * s.outputs * s.output[0] * s.output[1], 3)};
}

using Strides = std::array<std::array<int, 4>, 3>;

// Computes a convolution's output, input gradient or weight gradient, as `wanted` selects. Each is
// the derivative of sum(conv(input, weight) * output) with respect to one of the three tensors in
// `given`. `strides` holds each tensor's strides for N, C, H and W.
inline Values reference_convolution(const ConvolutionSpec& s, ConvolutionPart wanted,
                                    const std::array<Values, 3>& given, const Strides& strides) {
  const auto part = static_cast<size_t>(wanted);
  Values out(given[part].size());
  const int channels = s.channels / s.groups;
  for (int term = 0; term < std::ssize(given[2]) * channels * s.kernel[0] * s.kernel[1]; ++term) {
    int left = term;
    const auto take = [&](int count) { return std::exchange(left, left / count) % count; };
    const int j = take(s.kernel[1]), i = take(s.kernel[0]), c = take(channels);
    const int q = take(s.output[1]), p = take(s.output[0]), k = take(s.outputs), n = left;
    const int h = p * s.stride[0] - s.padding[0] + i * s.dilation[0];
    const int w = q * s.stride[1] - s.padding[1] + j * s.dilation[1];
    if (h < 0 || h >= s.input[0] || w < 0 || w >= s.input[1]) continue;
    const Strides indices{
        {{n, k / (s.outputs / s.groups) * channels + c, h, w}, {k, c, i, j}, {n, k, p, q}}};
    std::array<int, 3> at{};
    double product = 1;
    for (size_t t = 0; t < 3; ++t) {
      for (size_t dim = 0; dim < 4; ++dim) at[t] += indices[t][dim] * strides[t][dim];
      product *= t == part ? 1 : given[t][at[t]];
    }
    out[at[part]] += product;
  }
  return out;
}

inline Values reference_convolution(const ConvolutionSpec& s, ConvolutionPart wanted,
                                    const std::array<Values, 3>& given) {
  const auto packed = [](int channels, ConvolutionSpec::Pair plane) {
    return std::array{channels * plane[0] * plane[1], plane[0] * plane[1], plane[1], 1};
  };
  return reference_convolution(
      s, wanted, given,
      {packed(s.channels, s.input), packed(s.channels / s.groups, s.kernel),
       packed(s.outputs, s.output)});
}

}  // namespace gradiff::native
