#pragma once

// Works out the arguments of each cuBLAS and cuDNN call. This code does not use CUDA itself, so
// that it can be tested on any machine.

#include "runtime/native/core/kernels.h"

namespace gradiff::native::cuda {

// The precision in which a library multiplies and accumulates. Half precision always uses float32.
enum class Compute : uint8_t { kFloat32, kTf32, kFloat64 };

// Describes how a batch of column-major matrices is stored.
struct Matrices {
  int rows, columns, leading;
  int64_t batch_stride;
  bool transposed = false;
};

// The arguments of a cuBLAS product C = op(A) op(B), of m x k by k x n. gradiff's matrices are
// row-major and cuBLAS's are column-major, so cuBLAS computes the transposed product. A is thus
// gradiff's right operand, B is its left one, and a bias has one value for each row of C.
struct GemmPlan {
  int m, n, k, batch;
  Matrices a, b, c;
  Compute compute;
  // The size of cuBLASLt's workspace, which only a product with a bias needs.
  size_t workspace_bytes;
};

GemmPlan plan_gemm(const ProductSpec& spec, DType dtype, const KernelOptions& options,
                   bool has_bias);

// Describes one tensor of a convolution to cuDNN.
struct DnnTensor {
  // Sizes and strides are listed in the order N, C, H, W, whatever the order in memory.
  std::array<int, 4> sizes, strides;
  // If the convolution runs in channels-last format, the first layout reorders this tensor from
  // NCHW to NHWC for cuDNN, and the second reorders it back. Otherwise both are empty.
  std::optional<Layout> to_library, from_library;
};

struct ConvolutionPlan {
  // The convolution's input, weight and output, in that order.
  std::array<DnnTensor, 3> tensors;
  bool channels_last;
  Compute compute;
  // The number of the cuDNN convolution algorithm to use. If it is empty, the algorithm is the one
  // that cuDNN ranks highest among those whose scratch memory fits in `most_workspace_bytes`.
  std::optional<int> algorithm;
  size_t most_workspace_bytes;
};

ConvolutionPlan plan_convolution(const ConvolutionSpec& spec, ConvolutionPart wanted, DType dtype,
                                 const KernelOptions& options);

// How many convolution algorithms cuDNN has for the input's gradient, the weight's gradient and the
// forward pass, in that order.
inline constexpr std::array kAlgorithmCounts{6, 7, 8};

}  // namespace gradiff::native::cuda
