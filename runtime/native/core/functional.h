#pragma once

// Differentiable tensor functions, built from the primitives. The ops in runtime/native/ops/ are
// written with them. Callers have already applied autocast and type promotion, so all tensors in
// one call have the same dtype.

#include "runtime/native/eager/tape.h"

namespace gradiff::native {

constexpr Axes axis_bit(int dim) { return 1U << static_cast<unsigned>(dim); }
// Returns a bit mask that selects the dims of `x` from dim `first` to its last dim.
inline Axes axes_from(Var x, int first) { return axis_bit(x.rank()) - axis_bit(first); }

// `cast`, `with_shape` and `expand` return `x` itself if it already has the dtype or shape.
Var cast(Var x, DType dtype);
Var with_shape(Var x, const Dims& shape);
Var expand(Var x, const Dims& shape);
Var permute(Var x, const Dims& order);
Var transpose(Var x, int first, int second);
// Gives `x` another shape. Like a PyTorch view, the result is a new tensor in the autograd graph
// even if the shape is unchanged.
Var reshape(Var x, const Dims& shape);
Var gather(Var x, const Layout& layout);
// Writes `x` into a tensor of zeros of the given shape, at the positions that `layout` gives.
Var scatter(Var x, const Layout& layout, const Dims& shape);
Var detach(Var x);
// Casts half precision to float32, because fused kernels work in float32 and round once at the end.
Var widen(Var x);
// Casts `x` to float64, so that a sum over it, as in a mean or variance, neither overflows nor
// loses precision.
Var in_accumulator(Var x);
// Returns a tensor that holds the values of `value`. In the backward pass its gradient is
// multiplied by `factor` and sent to `operand`, and nothing is sent to `value`.
Var with_gradient_to(Var operand, double factor, Var value);
// Returns a tensor that counts up from `start` along its last dim, or is constant if `step` is 0.
Var ramp(Tape& tape, const Type& type, double start, double step = 0);

Dims broadcast(const Dims& a, const Dims& b);

Var map(const MapSpec& spec, Var x);
// Applies a pointwise function of two tensors, which are broadcast to a common shape.
Var map(const MapSpec& spec, Var x, Var y);

template <class Function>
Var map(Var x, double y = 0, double a = 0) {
  return map({scalar::All::id_of<Function>(), scalar::Part::kValue, a, y}, x);
}

template <class Function>
Var map(Var x, Var y, double a = 0) {
  return map({scalar::All::id_of<Function>(), scalar::Part::kValue, a}, x, y);
}

// Each arithmetic operator takes a `Var` or a number as its second operand.
Var operator+(Var x, auto y) { return map<scalar::Add>(x, y, 1); }
Var operator-(Var x, auto y) { return map<scalar::Add>(x, y, -1); }
Var operator*(Var x, auto y) { return map<scalar::Mul>(x, y); }
Var operator/(Var x, auto y) { return map<scalar::Div>(x, y); }

// Returns 1 where comparing `x` with `y` gives one of `outcomes` (see `scalar::Compare`), and 0
// elsewhere. The result has `x`'s dtype and no gradient.
Var compare(Var x, int outcomes, Var y);
Var compare(Var x, int outcomes, double y);
// Replaces the elements of `x` by `value` where `mask`, of any dtype, is not zero.
Var masked_fill(Var x, Var mask, double value);

// `sum`, `mean` and `amax` keep the reduced dims, with size 1.
Var sum(Var x, Axes axes);
Var mean(Var x, Axes axes);
Var amax(Var x, Axes axes);
int count_along(Var x, Axes axes);
Dims without(const Dims& shape, Axes axes);

struct Matmul {
  bool transpose_right = false;
  bool gradient_is_autocast = true;
  // An optional vector that is added to each row of the matrix product. It may be given only if the
  // product's right operand has no batch dims.
  std::optional<Var> bias = {};
};
// Multiplies matrices, with `torch.matmul`'s rules for vectors and batches.
Var matmul(Var left, Var right, const Matmul& options = {});

// Computes softmax over `axes`. Half precision is computed in float32 and rounded once at the end.
// As in PyTorch, the gradient is computed from that rounded result.
Var softmax(Var x, Axes axes);
// `safe_softmax` gives zeros instead of NaN for a row whose elements are all -inf.
Var safe_softmax(Var x, Axes axes);
Var log_softmax(Var x, Axes axes);

}  // namespace gradiff::native
