#pragma once

// The arguments of each cuBLAS and cuDNN call, worked out without CUDA so that they can be tested
// on any machine.

#include "runtime/native/core/kernels.h"

namespace gradiff::native::cuda {

// What sums are held in. Half precision always sums in float32.
enum class Compute : uint8_t { kFloat32, kTf32, kFloat64 };

// A batch of column-major matrices, as they lie in memory.
struct Matrices {
  int rows, columns, leading;
  int64_t batch_stride;
  bool transposed = false;
};

// C = op(A) op(B), of m x k by k x n. cuBLAS is column-major, so it is given the transposed
// problem: A is the right operand, B the left one, and a bias runs along C's rows.
struct GemmPlan {
  int m, n, k, batch;
  Matrices a, b, c;
  Compute compute;
  // For cuBLASLt, which products with a bias go through.
  size_t workspace_bytes;
};

GemmPlan plan_gemm(const ProductSpec& spec, DType dtype, const KernelOptions& options,
                   bool has_bias);

// One tensor of a convolution, as cuDNN is told of it.
struct DnnTensor {
  // In the order N, C, H, W, whatever the order in memory.
  std::array<int, 4> sizes, strides;
  // For channels last: the gathers from our order to cuDNN's, and back.
  std::optional<Layout> to_library, from_library;
};

struct ConvolutionPlan {
  // By `ConvolutionPart`.
  std::array<DnnTensor, 3> tensors;
  bool channels_last;
  Compute compute;
  // Nothing to take cuDNN's first choice that fits the workspace.
  std::optional<int> algorithm;
  size_t most_workspace_bytes;
};

ConvolutionPlan plan_convolution(const ConvolutionSpec& spec, ConvolutionPart wanted, DType dtype,
                                 const KernelOptions& options);

// How many algorithms cuDNN lists for computing each part.
inline constexpr std::array kAlgorithmCounts{6, 7, 8};

}  // namespace gradiff::native::cuda
