#pragma once

// RAII wrappers and error checks for the CUDA runtime, shared by the whole CUDA module.

#include <cuda_runtime_api.h>

#include <string>
#include <type_traits>

#include "runtime/native/core/kernels.h"
#include "support/error.h"

namespace gradiff::native::cuda {

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  throw EnvironmentError(std::string("CUDA failed to ") + doing + ": " +
                         cudaGetErrorString(status));
}

// A deleter for library handles. It ignores errors, because a destructor cannot act on one and the
// next CUDA call reports the cause anyway.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto handle) const { static_cast<void>(kDestroy(handle)); }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

// All kernels and allocations are ordered on one CUDA stream, so memory can be freed as soon as the
// last kernel that uses it has been queued.
class Stream {
 public:
  Stream() {
    cudaStream_t created = nullptr;
    check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "create a stream");
    stream_.reset(created, Destroyer<cudaStreamDestroy>());
  }

  cudaStream_t get() const { return stream_.get(); }

  // Allocates device memory, or returns null if `bytes` is 0.
  std::shared_ptr<void> allocate_bytes(size_t bytes) const {
    if (bytes == 0) return nullptr;
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, bytes, get()), "allocate");
    return {memory, [stream = stream_](void* each) {
              static_cast<void>(cudaFreeAsync(each, stream.get()));
            }};
  }

  Buffer allocate(DType dtype, int size) const {
    const size_t width = dtype == DType::kF64 ? 8 : is_half(dtype) ? 2 : 4;
    return {dtype, size, allocate_bytes(width * size)};
  }

 private:
  std::shared_ptr<CUstream_st> stream_;
};

// Returns a pointer to the number 1, for the `alpha` argument of a cuBLAS or cuDNN call. Those
// libraries expect a double for float64 data, and a float for any other dtype.
inline const void* one_for(DType dtype) {
  static constexpr float kSingle = 1;
  static constexpr double kDouble = 1;
  return dtype == DType::kF64 ? static_cast<const void*>(&kDouble) : &kSingle;
}

inline const void* zero_for(DType dtype) {
  static constexpr float kSingle = 0;
  static constexpr double kDouble = 0;
  return dtype == DType::kF64 ? static_cast<const void*>(&kDouble) : &kSingle;
}

}  // namespace gradiff::native::cuda
