#pragma once

// Computes the arguments of each cuBLAS and cuDNN call without CUDA, so that they can be tested on
// any machine.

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

// The arguments of C = op(A) op(B), a product of m x k by k x n. cuBLAS is column-major, so it gets
// the transposed problem: A is our right operand, B is our left one, and a bias has one value for
// each row of C.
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
  // With channels last, these layouts reorder the tensor from NCHW to NHWC for cuDNN, and back.
  std::optional<Layout> to_library, from_library;
};

struct ConvolutionPlan {
  // The three tensors are indexed by ConvolutionPart.
  std::array<DnnTensor, 3> tensors;
  bool channels_last;
  Compute compute;
  // If no algorithm is given, the best one in cuDNN's ranking that fits the workspace is used.
  std::optional<int> algorithm;
  size_t most_workspace_bytes;
};

ConvolutionPlan plan_convolution(const ConvolutionSpec& spec, ConvolutionPart wanted, DType dtype,
                                 const KernelOptions& options);

// The number of algorithms that cuDNN has for each ConvolutionPart.
inline constexpr std::array kAlgorithmCounts{6, 7, 8};

}  // namespace gradiff::native::cuda
