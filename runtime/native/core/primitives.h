#pragma once

// The primitives that every native op is made of. A primitive's result may have any shape with the
// right number of elements, so each Call states its result's type.

#include <variant>

#include "program/check/context.h"
#include "runtime/native/core/raw_tensor.h"

namespace gradiff::native {

// A Placeholder marks a graph's input, and is never evaluated.
struct Placeholder {
  bool operator==(const Placeholder&) const = default;
};

// Fills a tensor with start, start + step, start + 2 * step and so on.
struct Ramp {
  double start, step;
  bool operator==(const Ramp&) const = default;
};

// Casts its operand to the dtype of the call's result.
struct Convert {
  // Whether the cast only widens a kernel's accumulator to float64. A correct kernel may accumulate
  // in float32 instead, so the float64 reference runs still add float32's noise.
  bool is_accumulator = false;
  bool operator==(const Convert&) const = default;
};

struct Reshape {
  bool operator==(const Reshape&) const = default;
};

// Applies a pointwise function. Its operands are x, then y unless y is a constant, and for a
// derivative then the incoming gradient.
struct Map : MapSpec {
  bool operator==(const Map&) const = default;
};

// Adds two gradients. Unlike an ordinary sum, it accepts an operand that is `None`.
struct Accumulate {
  bool operator==(const Accumulate&) const = default;
};

// Reads its operand through a strided layout, which can permute, slice and broadcast.
struct Gather {
  Layout layout;
  bool operator==(const Gather&) const = default;
};

// Combines its operand's elements into the positions that a layout gives, which can reduce and pad.
struct Scatter {
  Layout layout;
  Combine combine = Combine::kSum;
  bool operator==(const Scatter&) const = default;
};

// Multiplies matrices. An optional third operand is a bias to add to each row.
struct Product : ProductSpec {
  // Whether PyTorch computes the gradient with ops that autocast runs in lower precision, as for
  // `mm`.
  bool gradient_is_autocast = true;
  bool operator==(const Product&) const = default;
};

struct Convolution {
  ConvolutionSpec spec;
  ConvolutionPart wanted = ConvolutionPart::kOutput;
  bool operator==(const Convolution&) const = default;
};

using Primitive = std::variant<Placeholder, Ramp, Convert, Reshape, Map, Accumulate, Gather,
                               Scatter, Product, Convolution>;

// One application of a primitive, with the type of its result.
struct Call {
  Primitive primitive;
  Type result;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&primitive);
  }
  bool operator==(const Call&) const = default;
};

// An executor either runs primitives (Evaluator) or records them in a graph (Tracer).
class Executor {
 public:
  virtual ~Executor() = default;
  virtual RawTensor apply(const Call& call, const Operands& operands) = 0;

  // `convert` and `accumulate` return an operand unchanged if there is nothing to cast or to add.
  RawTensor convert(const RawTensor& raw, DType dtype);
  RawTensor accumulate(const RawTensor& sum, const RawTensor& more);
};

// Runs a call's kernel, and returns the result in a buffer of dtype `stored`.
Buffer evaluate(const Call& call, const Operands& operands, DType stored, Kernels& kernels,
                const KernelOptions& options);

// Everything that is needed to differentiate one call during a backward pass.
struct Pullback {
  Executor& executor;
  // The autocast that is active where the backward runs, which may differ from the forward's.
  Autocast autocast;
  const Operands& operands;
  const RawTensor& result;
  const RawTensor& gradient;
};

// Returns the gradient of one operand. It has the operand's shape, but may have another dtype.
RawTensor gradient(const Call& call, size_t operand, const Pullback& pullback);

constexpr MapSpec kPlainSum{scalar::All::id_of<scalar::Add>(), scalar::Part::kValue, 1};

// Names the ATen op that rounds most like this call, which selects the call's noise class.
std::string_view aten_name(const Call& call);

}  // namespace gradiff::native
