#pragma once

// gradiff's own elementwise CUDA kernels. runtime/native/core/kernels.h says what each computes.
// Each function here only queues its kernel, and returns the status of the launch.

#include <cuda_runtime_api.h>

#include "runtime/native/core/kernels.h"

namespace gradiff::native::cuda {

cudaError_t ramp(cudaStream_t stream, double start, double step, const Buffer& out);
cudaError_t map(cudaStream_t stream, const MapSpec& spec, const Buffer& x, const Buffer* y,
                const Buffer* g, const Buffer& out);
// Sets out[i] = in[layout(i)] for each element of `out`, with a cast if the two dtypes differ.
cudaError_t gather(cudaStream_t stream, const Layout& layout, const Buffer& in, const Buffer& out);
// Adds each in[i] to totals[layout(i)], or takes their maximum, as `combine` says. `totals` must be
// float64, and already filled with 0 for a sum or -inf for a maximum.
cudaError_t scatter(cudaStream_t stream, const Layout& layout, Combine combine, const Buffer& in,
                    const Buffer& totals);

}  // namespace gradiff::native::cuda
