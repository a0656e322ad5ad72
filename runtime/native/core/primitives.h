#pragma once

// The primitives: the few basic operations, such as a cast or a matrix product, from which the
// native engines build every op. A primitive fixes only how many elements its result has, so each
// call of one also states the result's shape and dtype.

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
  // Whether this cast to float64 exists only to make a following sum accurate. PyTorch's kernel may
  // rightly sum in float32 instead, so the float64 runs add float32's rounding noise at this cast.
  bool is_accumulator = false;
  bool operator==(const Convert&) const = default;
};

struct Reshape {
  bool operator==(const Reshape&) const = default;
};

// Applies a pointwise function or its derivative. The operands are, in order: the tensor x, the
// tensor y if the function takes two tensors, and the incoming gradient if this is a derivative.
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

// Adds each element of its operand into the result's position that a strided layout gives, or takes
// the maximum there. Sums, `amax` and padding are built from this primitive.
struct Scatter {
  Layout layout;
  Combine combine = Combine::kSum;
  bool operator==(const Scatter&) const = default;
};

// Multiplies matrices. An optional third operand is a bias to add to each row.
struct Product : ProductSpec {
  // Whether an autocast that is active during the backward pass lowers the precision of this
  // product's gradient. In PyTorch it does so for `mm`, but not for every kind of product.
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

// Runs the kernel of the primitive in `call`, and returns the result in a buffer of dtype `stored`.
// That dtype can differ from the call's own, as when a float64 run stores everything in float64.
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

// Returns the name of the ATen op that rounds most like this call. The float64 runs look the name
// up in the noise table to learn how much rounding error to simulate.
std::string_view aten_name(const Call& call);

}  // namespace gradiff::native
