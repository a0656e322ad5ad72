#pragma once

// What a device must do for the native engines.

#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>

#include "program/ir/dtype.h"
#include "runtime/native/core/scalar.h"

namespace gradiff::native {

// The native engines, or one device's libraries, do not cover this. The message says what.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr int kMostDims = 10;

// Contiguous elements of a floating dtype, in the device's memory and representation.
struct Buffer {
  DType dtype = DType::kF32;
  int size = 0;
  std::shared_ptr<void> memory;

  template <class T>
  T* data() const {
    return static_cast<T*>(memory.get());
  }
};

// For each element of a contiguous tensor of these sizes, a position in another buffer.
struct Layout {
  int rank = 0;
  std::array<int, kMostDims> sizes{};
  std::array<int, kMostDims> strides{};
  int offset = 0;

  bool operator==(const Layout&) const = default;
};

enum class Combine : uint8_t { kSum, kMax };

struct MapSpec {
  scalar::FunctionId function;
  scalar::Part part = scalar::Part::kValue;
  double a = 0;
  // Stands in where there is no tensor for `y`.
  double y = 0;

  // By their bits, since -0 is not 0, and NaN stands for a missing bound.
  bool operator==(const MapSpec& other) const {
    const auto bits = [](double number) { return std::bit_cast<uint64_t>(number); };
    return function == other.function && part == other.part && bits(a) == bits(other.a) &&
           bits(y) == bits(other.y);
  }
};

// `batch` row-major products of m x k by k x n. A transposed operand is stored the other way round.
struct ProductSpec {
  int batch, m, n, k;
  bool transpose_left = false;
  bool transpose_right = false;

  bool operator==(const ProductSpec&) const = default;
};

// A 2D cross-correlation of an NCHW input with a weight of [outputs, channels / groups, H, W].
struct ConvolutionSpec {
  using Pair = std::array<int, 2>;
  int batch, channels, outputs, groups;
  Pair input, kernel, output, stride, padding, dilation;

  bool operator==(const ConvolutionSpec&) const = default;
};

// The three tensors of a convolution. Each one, or its gradient, follows from the other two.
enum class ConvolutionPart : uint8_t { kInput, kWeight, kOutput };

// Choices among the vendor libraries' implementations. The defaults are PyTorch's.
struct KernelOptions {
  bool tf32_products = false;
  bool tf32_convolutions = true;
  // A number in cuDNN's list of algorithms for the pass, or nothing for its own choice.
  std::optional<int> convolution_algorithm = {};
  bool channels_last = false;
};

// Each kernel fills all of `out`, which is not empty and overlaps no operand. Operands have
// `out`'s dtype, except in `convert`. Half precision is computed in float32 and rounded once.
class Kernels {
 public:
  virtual ~Kernels() = default;

  virtual Buffer allocate(DType dtype, int size) = 0;
  virtual void upload(std::span<const double> values, const Buffer& out) = 0;
  virtual void download(const Buffer& in, std::span<double> values) = 0;

  // start, start + step, ...
  virtual void ramp(double start, double step, const Buffer& out) = 0;
  virtual void convert(const Buffer& in, const Buffer& out) = 0;
  // `y` may be null. `g` is null for a value.
  virtual void map(const MapSpec& spec, const Buffer& x, const Buffer* y, const Buffer* g,
                   const Buffer& out) = 0;
  // out[i] = in[layout(i)]
  virtual void gather(const Layout& layout, const Buffer& in, const Buffer& out) = 0;
  // Combines each in[i] into out[layout(i)], starting from 0 or -inf. NaN wins a maximum.
  virtual void scatter(const Layout& layout, Combine combine, const Buffer& in,
                       const Buffer& out) = 0;
  // `bias` is null, or holds n values to add to each row before rounding. It needs a batch of 1.
  virtual void product(const ProductSpec& spec, const KernelOptions& options, const Buffer& left,
                       const Buffer& right, const Buffer* bias, const Buffer& out) = 0;
  // `first` and `second` are the two parts other than `wanted`, in the order of the enum.
  virtual void convolve(const ConvolutionSpec& spec, ConvolutionPart wanted,
                        const KernelOptions& options, const Buffer& first, const Buffer& second,
                        const Buffer& out) = 0;
};

std::unique_ptr<Kernels> make_cpu_kernels();
// Loads the CUDA module. Throws EnvironmentError with the cause and the remedy.
std::unique_ptr<Kernels> make_cuda_kernels();

}  // namespace gradiff::native
