#pragma once

// All that the native engines compute with. A primitive's result may have any shape with the right
// number of elements, so the call states it.

#include <variant>

#include "program/check/context.h"
#include "runtime/native/core/term.h"

namespace gradiff::native {

// A graph's input. It is never evaluated.
struct Placeholder {
  bool operator==(const Placeholder&) const = default;
};

struct Ramp {
  double start, step;
  bool operator==(const Ramp&) const = default;
};

// To the result's dtype.
struct Convert {
  // Whether the wider dtype only serves as a kernel's accumulator. Other honest kernels accumulate
  // in float32, so the float64 runs still add float32's noise.
  bool is_accumulator = false;
  bool operator==(const Convert&) const = default;
};

struct Reshape {
  bool operator==(const Reshape&) const = default;
};

// Its operands are x, then y unless that is a constant, and for a derivative then the gradient.
struct Map : MapSpec {
  bool operator==(const Map&) const = default;
};

// Adds two gradients. Unlike an ordinary sum, it is defined where one of them does not exist.
struct Accumulate {
  bool operator==(const Accumulate&) const = default;
};

// Permutes, slices and broadcasts.
struct Gather {
  Layout layout;
  bool operator==(const Gather&) const = default;
};

// Reduces and pads.
struct Scatter {
  Layout layout;
  Combine combine = Combine::kSum;
  bool operator==(const Scatter&) const = default;
};

// A third operand is the bias.
struct Product : ProductSpec {
  // Whether PyTorch's gradient is made of ops that autocast lowers, as `mm`'s is.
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

struct Call {
  Primitive primitive;
  Type result;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&primitive);
  }
  bool operator==(const Call&) const = default;
};

// Runs primitives at once, or records them.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual Term apply(const Call& call, const Operands& operands) = 0;

  // These two return their operand where there is nothing to do.
  Term convert(const Term& term, DType dtype);
  Term accumulate(const Term& sum, const Term& more);
};

// The result's values, in a buffer of dtype `stored`.
Buffer evaluate(const Call& call, const Operands& operands, DType stored, Kernels& kernels,
                const KernelOptions& options);

// One call's part in a backward pass.
struct Pullback {
  Executor& executor;
  // Active where the backward runs, whatever was active in the forward.
  Autocast autocast;
  const Operands& operands;
  const Term& result;
  const Term& gradient;
};

// The gradient of one operand, with its shape but perhaps not its dtype.
Term gradient(const Call& call, size_t operand, const Pullback& pullback);

constexpr MapSpec kPlainSum{scalar::All::id_of<scalar::Add>(), scalar::Part::kValue, 1};

// The ATen op whose rounding is most like the call's.
std::string_view aten_name(const Call& call);

}  // namespace gradiff::native
