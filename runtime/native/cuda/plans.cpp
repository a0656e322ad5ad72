#include "runtime/native/cuda/plans.h"

namespace gradiff::native::cuda {
namespace {

// NVIDIA recommends a 32 MiB workspace for cuBLASLt on sm_90. Earlier cards need less.
constexpr size_t kLtWorkspaceBytes = size_t{32} << 20U;
constexpr size_t kMostDnnWorkspaceBytes = size_t{1} << 30U;

Compute compute_for(DType dtype, bool tf32) {
  if (dtype == DType::kF64) return Compute::kFloat64;
  return dtype == DType::kF32 && tf32 ? Compute::kTf32 : Compute::kFloat32;
}

// Describes densely stored matrices whose shape is `rows` x `columns` after any transposition.
Matrices packed(int rows, int columns, bool transposed) {
  if (transposed) std::swap(rows, columns);
  return {rows, columns, rows, int64_t{rows} * columns, transposed};
}

DnnTensor tensor(int n, int c, ConvolutionSpec::Pair plane, bool channels_last) {
  const auto [h, w] = plane;
  if (!channels_last) return {{n, c, h, w}, {c * h * w, h * w, w, 1}};
  return {{n, c, h, w},
          {h * w * c, 1, w * c, c},
          Layout{4, {n, h, w, c}, {c * h * w, w, 1, h * w}},
          Layout{4, {n, c, h, w}, {h * w * c, 1, w * c, c}}};
}

}  // namespace

GemmPlan plan_gemm(const ProductSpec& s, DType dtype, const KernelOptions& options, bool has_bias) {
  return {.m = s.n,
          .n = s.m,
          .k = s.k,
          .batch = s.batch,
          .a = packed(s.n, s.k, s.transpose_right),
          .b = packed(s.k, s.m, s.transpose_left),
          .c = packed(s.n, s.m, false),
          .compute = compute_for(dtype, options.tf32_products),
          .workspace_bytes = has_bias ? kLtWorkspaceBytes : 0};
}

ConvolutionPlan plan_convolution(const ConvolutionSpec& s, ConvolutionPart wanted, DType dtype,
                                 const KernelOptions& options) {
  // cuDNN does not promise float64 in NHWC, so float64 stays in NCHW, as it does in PyTorch.
  const bool last = options.channels_last && dtype != DType::kF64;
  ConvolutionPlan plan{.tensors = {tensor(s.batch, s.channels, s.input, last),
                                   tensor(s.outputs, s.channels / s.groups, s.kernel, last),
                                   tensor(s.batch, s.outputs, s.output, last)},
                       .channels_last = last,
                       .compute = compute_for(dtype, options.tf32_convolutions),
                       .most_workspace_bytes = kMostDnnWorkspaceBytes};
  if (const auto number = options.convolution_algorithm) {
    // cuDNN has a different number of algorithms for the forward pass and for each gradient. The
    // program's one algorithm number is taken modulo that count, so that it is valid for all three.
    const int count = kAlgorithmCounts.at(static_cast<size_t>(wanted));
    plan.algorithm = (*number % count + count) % count;
  }
  return plan;
}

}  // namespace gradiff::native::cuda
