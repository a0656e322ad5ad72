#pragma once

#include <cudnn.h>

#include "runtime/native/cuda/module/stream.h"
#include "runtime/native/cuda/plans.h"

namespace gradiff::native::cuda {

// Runs convolutions with cuDNN's legacy API, which unlike the graph API lets the caller choose the
// algorithm.
class Dnn {
 public:
  explicit Dnn(const Stream& stream);

  // Computes a convolution's output, input gradient or weight gradient, as `wanted` says. `tensors`
  // holds the input, weight and output (or their gradients), in the memory layout that `plan`
  // gives. Throws Unsupported if the chosen cuDNN algorithm cannot run this convolution.
  void convolve(const ConvolutionSpec& spec, const ConvolutionPlan& plan, ConvolutionPart wanted,
                const std::array<Buffer, 3>& tensors) const;

 private:
  const Stream& stream_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace gradiff::native::cuda
