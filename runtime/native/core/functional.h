#pragma once

// Differentiable functions over the primitives, which ops are written in. Autocast and type
// promotion have already happened: the tensors in one call have one dtype.

#include "runtime/native/eager/tape.h"

namespace gradiff::native {

constexpr Axes axis_bit(int dim) { return 1U << static_cast<unsigned>(dim); }
// The dims from `first` to the last.
inline Axes axes_from(Var x, int first) { return axis_bit(x.rank()) - axis_bit(first); }

// These three return `x` itself where there is nothing to do.
Var cast(Var x, DType dtype);
Var with_shape(Var x, const Dims& shape);
Var expand(Var x, const Dims& shape);
Var permute(Var x, const Dims& order);
Var transpose(Var x, int first, int second);
// Always a new tensor, as a view is.
Var reshape(Var x, const Dims& shape);
Var gather(Var x, const Layout& layout);
// Places `x` in a tensor of zeros.
Var scatter(Var x, const Layout& layout, const Dims& shape);
Var detach(Var x);
// Fused kernels work in float32 and round once, at the end.
Var widen(Var x);
// In float64, for statistics that must neither overflow nor cancel.
Var in_accumulator(Var x);
// Has `value`'s values. Its gradient goes to `operand` alone, multiplied by `factor`.
Var with_gradient_to(Var operand, double factor, Var value);
// Counts up from `start` along the last dim, or is constant if `step` is 0.
Var ramp(Tape& tape, const Type& type, double start, double step = 0);

Dims broadcast(const Dims& a, const Dims& b);

Var map(const MapSpec& spec, Var x);
// Broadcasts.
Var map(const MapSpec& spec, Var x, Var y);

template <class Function>
Var map(Var x, double y = 0, double a = 0) {
  return map({scalar::All::id_of<Function>(), scalar::Part::kValue, a, y}, x);
}

template <class Function>
Var map(Var x, Var y, double a = 0) {
  return map({scalar::All::id_of<Function>(), scalar::Part::kValue, a}, x, y);
}

// The second operand is a `Var` or a number.
Var operator+(Var x, auto y) { return map<scalar::Add>(x, y, 1); }
Var operator-(Var x, auto y) { return map<scalar::Add>(x, y, -1); }
Var operator*(Var x, auto y) { return map<scalar::Mul>(x, y); }
Var operator/(Var x, auto y) { return map<scalar::Div>(x, y); }

// 1 or 0 in `x`'s dtype, with no gradient. `outcomes` are those of `scalar::Compare`.
Var compare(Var x, int outcomes, Var y);
Var compare(Var x, int outcomes, double y);
// `mask` may have any dtype.
Var masked_fill(Var x, Var mask, double value);

// These keep the reduced dims, with size 1.
Var sum(Var x, Axes axes);
Var mean(Var x, Axes axes);
Var peak(Var x, Axes axes);
int count_along(Var x, Axes axes);
Dims without(const Dims& shape, Axes axes);

struct Matmul {
  bool transpose_right = false;
  bool gradient_is_autocast = true;
  // A vector to add to each row. It needs a right operand with no batch.
  std::optional<Var> bias = {};
};
// With `torch.matmul`'s rules for vectors and batches.
Var matmul(Var left, Var right, const Matmul& options = {});

// These work in float32 and round once. Their gradients are computed from the rounded result.
Var softmax(Var x, Axes axes);
// As `softmax`, but a row that is -inf throughout gives zeros instead of NaN.
Var safe_softmax(Var x, Axes axes);
Var log_softmax(Var x, Axes axes);

}  // namespace gradiff::native
