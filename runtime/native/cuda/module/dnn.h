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

  // Computes the `wanted` tensor from the other two. `tensors` is indexed by ConvolutionPart, and
  // each is in the plan's layout. Throws Unsupported if the plan's algorithm cannot handle the
  // problem.
  void convolve(const ConvolutionSpec& spec, const ConvolutionPlan& plan, ConvolutionPart wanted,
                const std::array<Buffer, 3>& tensors) const;

 private:
  const Stream& stream_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace gradiff::native::cuda
