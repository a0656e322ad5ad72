#pragma once

// The kernels that a device must provide for the native engines to run on it.

#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>

#include "program/ir/dtype.h"
#include "runtime/native/core/scalar.h"

namespace gradiff::native {

// Thrown for anything that the native engines or a device's libraries do not cover. The message is
// a noun phrase that completes "the native engines do not support ...".
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr int kMaxDims = 10;

// A buffer holds contiguous elements of a floating dtype, in the device's memory and format.
struct Buffer {
  DType dtype = DType::kF32;
  int size = 0;
  std::shared_ptr<void> memory;

  template <class T>
  T* data() const {
    return static_cast<T*>(memory.get());
  }
};

// A layout maps each element of a contiguous tensor of shape `sizes` to a position in another
// buffer, as the sizes, strides and offset of a PyTorch view do.
struct Layout {
  int rank = 0;
  std::array<int, kMaxDims> sizes{};
  std::array<int, kMaxDims> strides{};
  int offset = 0;

  bool operator==(const Layout&) const = default;
};

enum class Combine : uint8_t { kSum, kMax };

// Selects a pointwise function from scalar.h, or one of its derivatives, together with its constant
// parameters, such as the slope of `leaky_relu`.
struct MapSpec {
  scalar::FunctionId function;
  scalar::Part part = scalar::Part::kValue;
  double a = 0;
  // The second operand of the pointwise function when that is a number and not a tensor, such as
  // the 2 in `x * 2`.
  double y = 0;

  // Compares the floating-point fields by their bits, so that -0 differs from 0 and NaN equals
  // itself. NaN occurs because it stands for a missing bound of `clamp`.
  bool operator==(const MapSpec& other) const {
    const auto bits = [](double number) { return std::bit_cast<uint64_t>(number); };
    return function == other.function && part == other.part && bits(a) == bits(other.a) &&
           bits(y) == bits(other.y);
  }
};

// Describes `batch` row-major products of m x k by k x n. A transposed left operand is stored as k
// x m, and a transposed right operand as n x k.
struct ProductSpec {
  int batch, m, n, k;
  bool transpose_left = false;
  bool transpose_right = false;

  bool operator==(const ProductSpec&) const = default;
};

// Describes a 2D cross-correlation of an NCHW input with a weight of shape [outputs, channels /
// groups, H, W].
struct ConvolutionSpec {
  using Pair = std::array<int, 2>;
  int batch, channels, outputs, groups;
  Pair input, kernel, output, stride, padding, dilation;

  bool operator==(const ConvolutionSpec&) const = default;
};

// Names one of a convolution's three tensors. As the tensor to compute, kOutput selects the forward
// pass, and kInput and kWeight select the gradients of the input and of the weight.
enum class ConvolutionPart : uint8_t { kInput, kWeight, kOutput };

// Choices of how cuBLAS and cuDNN compute, such as whether they may use TF32. The defaults are
// PyTorch's.
struct KernelOptions {
  bool tf32_products = false;
  bool tf32_convolutions = true;
  // An index into cuDNN's list of convolution algorithms. If it is empty, cuDNN chooses.
  std::optional<int> convolution_algorithm = {};
  bool channels_last = false;
};

// The kernels of one device. Each kernel fills all of its buffer `out`, which is not empty and
// overlaps no operand. Operands have the dtype of `out`, except in `convert`. Half precision is
// computed in float32 and rounded once.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual Buffer allocate(DType dtype, int size) = 0;
  virtual void upload(std::span<const double> values, const Buffer& out) = 0;
  virtual void download(const Buffer& in, std::span<double> values) = 0;

  // Fills `out` with start, start + step, start + 2 * step and so on.
  virtual void ramp(double start, double step, const Buffer& out) = 0;
  virtual void convert(const Buffer& in, const Buffer& out) = 0;
  // Applies a pointwise function. `y` is null if the second operand is a constant, and the incoming
  // gradient `g` is null unless `spec` selects a derivative.
  virtual void map(const MapSpec& spec, const Buffer& x, const Buffer* y, const Buffer* g,
                   const Buffer& out) = 0;
  // Sets out[i] = in[layout(i)] for each element of `out`.
  virtual void gather(const Layout& layout, const Buffer& in, const Buffer& out) = 0;
  // Sets out[j] to the sum or the maximum, as `combine` says, of all in[i] with layout(i) == j. An
  // empty sum is 0, an empty maximum is -inf, and a maximum that includes a NaN is NaN.
  virtual void scatter(const Layout& layout, Combine combine, const Buffer& in,
                       const Buffer& out) = 0;
  // Multiplies matrices. If `bias` is not null, it holds one value for each column of the result,
  // and is added before the result is rounded. A bias requires `spec.batch` to be 1.
  virtual void product(const ProductSpec& spec, const KernelOptions& options, const Buffer& left,
                       const Buffer& right, const Buffer* bias, const Buffer& out) = 0;
  // Computes a convolution's output, input gradient or weight gradient, as `wanted` says. For these
  // three, `first` and `second` are (input, weight), (weight, output gradient) and (input, output
  // gradient).
  virtual void convolve(const ConvolutionSpec& spec, ConvolutionPart wanted,
                        const KernelOptions& options, const Buffer& first, const Buffer& second,
                        const Buffer& out) = 0;
};

std::unique_ptr<Kernels> make_cpu_kernels();
// Loads the CUDA kernels from their shared library. If that fails, throws an EnvironmentError that
// says why and what the user can do.
std::unique_ptr<Kernels> make_cuda_kernels();

}  // namespace gradiff::native
