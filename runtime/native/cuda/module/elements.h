#pragma once

// gradiff's own elementwise CUDA kernels, with the contracts given in `Kernels`. Each function only
// queues its kernel, and returns the status of the launch.

#include <cuda_runtime_api.h>

#include "runtime/native/core/kernels.h"

namespace gradiff::native::cuda {

cudaError_t ramp(cudaStream_t stream, double start, double step, const Buffer& out);
cudaError_t map(cudaStream_t stream, const MapSpec& spec, const Buffer& x, const Buffer* y,
                const Buffer* g, const Buffer& out);
// `gather` also casts, if `in` and `out` have different dtypes.
cudaError_t gather(cudaStream_t stream, const Layout& layout, const Buffer& in, const Buffer& out);
// `scatter` combines into `totals`, which must be float64 and already hold their starting values.
cudaError_t scatter(cudaStream_t stream, const Layout& layout, Combine combine, const Buffer& in,
                    const Buffer& totals);

}  // namespace gradiff::native::cuda
