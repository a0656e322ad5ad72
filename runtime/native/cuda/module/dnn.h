#pragma once

#include <cudnn.h>

#include "runtime/native/cuda/module/stream.h"
#include "runtime/native/cuda/plans.h"

namespace gradiff::native::cuda {

// Convolutions, through the cuDNN calls that name their algorithm. The newer graph API does not.
class Dnn {
 public:
  explicit Dnn(const Stream& stream);

  // `tensors` are by `ConvolutionPart`, in the plan's layout, and the `wanted` one is written.
  // Throws Unsupported if the plan's algorithm does not cover the problem.
  void convolve(const ConvolutionSpec& spec, const ConvolutionPlan& plan, ConvolutionPart wanted,
                const std::array<Buffer, 3>& tensors) const;

 private:
  const Stream& stream_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace gradiff::native::cuda
