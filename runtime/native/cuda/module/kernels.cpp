// The CUDA implementation of `Kernels`, and the module's entry point.
#include <limits>

#include "runtime/native/cuda/module/blas.h"
#include "runtime/native/cuda/module/dnn.h"
#include "runtime/native/cuda/module/elements.h"

namespace gradiff::native::cuda {
namespace {

class CudaKernels final : public Kernels {
 public:
  Buffer allocate(DType dtype, int size) override { return stream_.allocate(dtype, size); }

  // `upload` need not synchronise, because cudaMemcpyAsync reads pageable memory before it returns.
  void upload(std::span<const double> values, const Buffer& out) override {
    const Buffer wide = allocate(DType::kF64, out.size);
    check(cudaMemcpyAsync(wide.memory.get(), values.data(), values.size_bytes(),
                          cudaMemcpyHostToDevice, stream_.get()),
          "upload");
    convert(wide, out);
  }

  void download(const Buffer& in, std::span<double> values) override {
    const Buffer wide = allocate(DType::kF64, in.size);
    convert(in, wide);
    check(cudaMemcpyAsync(values.data(), wide.memory.get(), values.size_bytes(),
                          cudaMemcpyDeviceToHost, stream_.get()),
          "download");
    check(cudaStreamSynchronize(stream_.get()), "finish its work");
  }

  void ramp(double start, double step, const Buffer& out) override {
    check(cuda::ramp(stream_.get(), start, step, out), "launch a fill");
  }

  void convert(const Buffer& in, const Buffer& out) override {
    gather({1, {out.size}, {1}}, in, out);
  }

  void map(const MapSpec& spec, const Buffer& x, const Buffer* y, const Buffer* g,
           const Buffer& out) override {
    check(cuda::map(stream_.get(), spec, x, y, g, out), "launch a pointwise kernel");
  }

  void gather(const Layout& layout, const Buffer& in, const Buffer& out) override {
    check(cuda::gather(stream_.get(), layout, in, out), "launch a gather");
  }

  void scatter(const Layout& layout, Combine combine, const Buffer& in,
               const Buffer& out) override {
    const Buffer totals = allocate(DType::kF64, out.size);
    ramp(combine == Combine::kSum ? 0 : -std::numeric_limits<double>::infinity(), 0, totals);
    check(cuda::scatter(stream_.get(), layout, combine, in, totals), "launch a scatter");
    convert(totals, out);
  }

  void product(const ProductSpec& spec, const KernelOptions& options, const Buffer& left,
               const Buffer& right, const Buffer* bias, const Buffer& out) override {
    const GemmPlan plan = plan_gemm(spec, out.dtype, options, bias != nullptr);
    if (bias == nullptr) return blas_.multiply(plan, right, left, out);
    blas_.multiply_and_add(plan, right, left, *bias, out);
  }

  void convolve(const ConvolutionSpec& spec, ConvolutionPart wanted, const KernelOptions& options,
                const Buffer& first, const Buffer& second, const Buffer& out) override {
    const ConvolutionPlan plan = plan_convolution(spec, wanted, out.dtype, options);
    const auto result = static_cast<size_t>(wanted);
    std::array<Buffer, 3> tensors;
    for (size_t part = 0, operands = 0; part < tensors.size(); ++part) {
      const Buffer& ours = part == result ? out : operands++ == 0 ? first : second;
      const std::optional<Layout>& reorder = plan.tensors[part].to_library;
      tensors[part] = reorder ? allocate(ours.dtype, ours.size) : ours;
      if (reorder && part != result) gather(*reorder, ours, tensors[part]);
    }
    dnn_.convolve(spec, plan, wanted, tensors);
    if (const auto& reorder = plan.tensors[result].from_library)
      gather(*reorder, tensors[result], out);
  }

 private:
  Stream stream_;
  Blas blas_{stream_};
  Dnn dnn_{stream_};
};

}  // namespace

extern "C" Kernels* gradiff_create_cuda_kernels() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    throw EnvironmentError(std::string("--device cuda needs a GPU, but CUDA says: ") +
                           cudaGetErrorString(status) +
                           "\nCheck the driver with nvidia-smi, or use --device cpu.");
  }
  return new CudaKernels();
}

}  // namespace gradiff::native::cuda
