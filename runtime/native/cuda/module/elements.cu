#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "runtime/native/cuda/module/elements.h"

namespace gradiff::native::cuda {
namespace {

constexpr int kThreads = 256;

// Gives a kernel access to a buffer of any dtype. Branching on the dtype is cheap, because all
// threads take the same branch.
struct Elements {
  DType dtype = DType::kF32;
  void* data = nullptr;

  template <class T>
  __device__ T load(int i) const {
    switch (dtype) {
      case DType::kF64:
        return static_cast<T>(static_cast<const double*>(data)[i]);
      case DType::kF16:
        return __half2float(static_cast<const __half*>(data)[i]);
      case DType::kBF16:
        return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[i]);
      default:
        return static_cast<const float*>(data)[i];
    }
  }

  // Stores `value` as element `i`, rounded to the buffer's dtype. A double reaches half precision
  // by way of float32, as it does in PyTorch and in the CPU kernels.
  template <class T>
  __device__ void store(int i, T value) const {
    const auto single = static_cast<float>(value);
    switch (dtype) {
      case DType::kF64:
        static_cast<double*>(data)[i] = value;
        break;
      case DType::kF16:
        static_cast<__half*>(data)[i] = __float2half_rn(single);
        break;
      case DType::kBF16:
        static_cast<__nv_bfloat16*>(data)[i] = __float2bfloat16_rn(single);
        break;
      default:
        static_cast<float*>(data)[i] = single;
    }
  }
};

Elements elements(const Buffer* buffer) {
  return buffer == nullptr ? Elements{} : Elements{buffer->dtype, buffer->memory.get()};
}

int blocks_for(int size) { return (size + kThreads - 1) / kThreads; }

__device__ int thread_index() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

__device__ int position(const Layout& layout, int index) {
  int found = layout.offset;
  for (int dim = layout.rank - 1; dim >= 0; --dim) {
    found += index % layout.sizes[dim] * layout.strides[dim];
    index /= layout.sizes[dim];
  }
  return found;
}

__device__ void atomic_max(double* peak, double value) {
  auto* bits = reinterpret_cast<unsigned long long*>(peak);
  for (unsigned long long seen = *bits;;) {
    const double present = __longlong_as_double(static_cast<long long>(seen));
    if (present != present || value <= present) return;
    const unsigned long long found =
        atomicCAS(bits, seen, static_cast<unsigned long long>(__double_as_longlong(value)));
    if (found == seen) return;
    seen = found;
  }
}

__global__ void ramp_kernel(double start, double step, Elements out, int size) {
  if (const int i = thread_index(); i < size) out.store(i, start + step * i);
}

template <class Formula, class T>
__global__ void map_kernel(T a, T constant, Elements x, Elements y, Elements g, Elements out,
                           int size) {
  const int i = thread_index();
  if (i >= size) return;
  const scalar::Point<T> point{x.load<T>(i), y.data == nullptr ? constant : y.load<T>(i), a};
  out.store(i, Formula::at(point, g.data == nullptr ? T{} : g.load<T>(i)));
}

__global__ void gather_kernel(Layout layout, Elements in, Elements out, int size) {
  if (const int i = thread_index(); i < size) out.store(i, in.load<double>(position(layout, i)));
}

__global__ void scatter_kernel(Layout layout, Combine combine, Elements in, double* totals,
                               int size) {
  const int i = thread_index();
  if (i >= size) return;
  double* total = totals + position(layout, i);
  if (combine == Combine::kSum) {
    atomicAdd(total, in.load<double>(i));
  } else {
    atomic_max(total, in.load<double>(i));
  }
}

struct MapLaunch {
  cudaStream_t stream;
  const MapSpec& spec;
  Elements x, y, g, out;
  int size;

  template <class Formula>
  void operator()(Formula /*formula*/) const {
    out.dtype == DType::kF64 ? launch<Formula, double>() : launch<Formula, float>();
  }

  template <class Formula, class T>
  void launch() const {
    map_kernel<Formula, T><<<blocks_for(size), kThreads, 0, stream>>>(
        static_cast<T>(spec.a), static_cast<T>(spec.y), x, y, g, out, size);
  }
};

}  // namespace

cudaError_t ramp(cudaStream_t stream, double start, double step, const Buffer& out) {
  ramp_kernel<<<blocks_for(out.size), kThreads, 0, stream>>>(start, step, elements(&out), out.size);
  return cudaGetLastError();
}

cudaError_t map(cudaStream_t stream, const MapSpec& spec, const Buffer& x, const Buffer* y,
                const Buffer* g, const Buffer& out) {
  scalar::with_formula(
      spec.function, spec.part,
      MapLaunch{stream, spec, elements(&x), elements(y), elements(g), elements(&out), out.size});
  return cudaGetLastError();
}

cudaError_t gather(cudaStream_t stream, const Layout& layout, const Buffer& in, const Buffer& out) {
  gather_kernel<<<blocks_for(out.size), kThreads, 0, stream>>>(layout, elements(&in),
                                                               elements(&out), out.size);
  return cudaGetLastError();
}

cudaError_t scatter(cudaStream_t stream, const Layout& layout, Combine combine, const Buffer& in,
                    const Buffer& totals) {
  scatter_kernel<<<blocks_for(in.size), kThreads, 0, stream>>>(layout, combine, elements(&in),
                                                               totals.data<double>(), in.size);
  return cudaGetLastError();
}

}  // namespace gradiff::native::cuda
