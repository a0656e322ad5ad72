#pragma once

// Our own kernels, each as `Kernels` describes it. They only queue the work.

#include <cuda_runtime_api.h>

#include "runtime/native/core/kernels.h"

namespace gradiff::native::cuda {

// Each returns the status of its launch.
cudaError_t ramp(cudaStream_t stream, double start, double step, const Buffer& out);
cudaError_t map(cudaStream_t stream, const MapSpec& spec, const Buffer& x, const Buffer* y,
                const Buffer* g, const Buffer& out);
// Converts too, if the dtypes differ.
cudaError_t gather(cudaStream_t stream, const Layout& layout, const Buffer& in, const Buffer& out);
// Combines into `totals`, which are float64 and hold their starting values.
cudaError_t scatter(cudaStream_t stream, const Layout& layout, Combine combine, const Buffer& in,
                    const Buffer& totals);

}  // namespace gradiff::native::cuda
