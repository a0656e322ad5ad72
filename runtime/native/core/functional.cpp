#include "runtime/native/core/functional.h"

#include <numeric>

#include "program/language/args.h"

namespace gradiff::native {
namespace {

Var reduce(Var x, Axes axes, Combine combine) {
  Dims kept = x->shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if ((axes & axis_bit(dim)) != 0) kept[dim] = 1;
  }
  return x.tape->apply({Scatter{broadcasting(kept, x->shape), combine}, {x->dtype, kept}}, {x});
}

Dims batch_of(Var matrix) {
  return {matrix->shape.begin(), matrix->shape.end() - std::min(matrix.rank(), 2)};
}

Var with_batch(Var matrix, Dims batch) {
  if (matrix.rank() > 1) batch.push_back(matrix.size(-2));
  batch.push_back(matrix.size(-1));
  return expand(matrix, batch);
}

Var scaled_gradient(const Derivative& d, Var gradient, std::span<const Var> /*saved*/) {
  return d.number == 1 ? gradient : gradient * d.number;
}

Var minus_max(Var x, Axes axes) {
  const Var wide = widen(detach(x));
  return wide - amax(wide, axes);
}

Var softmax_values(Var x, Axes axes) {
  const Var weights = map<scalar::Exp>(minus_max(x, axes));
  return cast(weights / sum(weights, axes), x->dtype);
}

Var softmax_gradient(const Derivative& d, Var gradient, std::span<const Var> saved) {
  const Var g = widen(gradient);
  const Var result = widen(saved[0]);
  return (g - sum(g * result, d.axes)) * result;
}

Var log_softmax_gradient(const Derivative& d, Var gradient, std::span<const Var> saved) {
  const Var g = widen(gradient);
  return g - map<scalar::Exp>(widen(saved[0])) * sum(g, d.axes);
}

}  // namespace

Var cast(Var x, DType dtype) {
  return x->dtype == dtype ? x : x.tape->apply({Convert{}, {dtype, x->shape}}, {x});
}

Var reshape(Var x, const Dims& shape) { return x.tape->apply({Reshape{}, {x->dtype, shape}}, {x}); }

Var with_shape(Var x, const Dims& shape) { return x->shape == shape ? x : reshape(x, shape); }

Var expand(Var x, const Dims& shape) {
  return x->shape == shape ? x : gather(x, broadcasting(x->shape, shape));
}

Var gather(Var x, const Layout& layout) {
  return x.tape->apply({Gather{layout}, {x->dtype, shape_of(layout)}}, {x});
}

Var scatter(Var x, const Layout& layout, const Dims& shape) {
  return x.tape->apply({Scatter{layout}, {x->dtype, shape}}, {x});
}

Var permute(Var x, const Dims& order) {
  const Layout source = contiguous(x->shape);
  Layout layout = source;
  for (int dim = 0; dim < x.rank(); ++dim) {
    layout.sizes[dim] = x.size(order[dim]);
    layout.strides[dim] = source.strides[wrap_dim(order[dim], x.rank())];
  }
  return gather(x, layout);
}

Var transpose(Var x, int first, int second) {
  Dims order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  return permute(x, order);
}

Var detach(Var x) { return x.tape->add({x.impl().value}); }

Var widen(Var x) { return is_half(x->dtype) ? cast(x, DType::kF32) : x; }

Var in_accumulator(Var x) {
  if (x->dtype == DType::kF64) return x;
  return x.tape->apply({Convert{.is_accumulator = true}, {DType::kF64, x->shape}}, {x});
}

Var with_gradient_to(Var operand, double factor, Var value) {
  return value.tape->with_derivative(value, operand, {scaled_gradient, 0, factor, factor == 1}, {});
}

Var ramp(Tape& tape, const Type& type, double start, double step) {
  if (step == 0 || type.shape.size() < 2) return tape.apply({Ramp{start, step}, type}, {});
  return expand(ramp(tape, {type.dtype, {type.shape.back()}}, start, step), type.shape);
}

Dims broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Dims shape = a;
  std::transform(b.rbegin(), b.rend(), a.rbegin(), shape.rbegin(),
                 [](int first, int second) { return std::max(first, second); });
  return shape;
}

Var map(const MapSpec& spec, Var x) { return x.tape->apply({Map{spec}, *x.impl().value}, {x}); }

Var map(const MapSpec& spec, Var x, Var y) {
  const Dims shape = broadcast(x->shape, y->shape);
  return x.tape->apply({Map{spec}, {x->dtype, shape}}, {expand(x, shape), expand(y, shape)});
}

Var compare(Var x, int outcomes, Var y) {
  const Var left = detach(x);
  return map<scalar::Compare>(left, detach(y), outcomes);
}

Var compare(Var x, int outcomes, double y) { return map<scalar::Compare>(detach(x), y, outcomes); }

Var masked_fill(Var x, Var mask, double value) {
  return map<scalar::MaskedFill>(x, cast(mask, x->dtype), value);
}

Var sum(Var x, Axes axes) { return reduce(x, axes, Combine::kSum); }
Var mean(Var x, Axes axes) { return sum(x, axes) / count_along(x, axes); }
Var amax(Var x, Axes axes) { return reduce(x, axes, Combine::kMax); }

int count_along(Var x, Axes axes) { return count_of(without(x->shape, ~axes)); }

Dims without(const Dims& shape, Axes axes) {
  Dims kept;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    if ((axes & axis_bit(dim)) == 0) kept.push_back(shape[dim]);
  }
  return kept;
}

Var matmul(Var left, Var right, const Matmul& options) {
  const int k = left.size(-1);
  const int n = right.rank() == 1 ? 1 : right.size(options.transpose_right ? -2 : -1);
  const Dims batch = broadcast(batch_of(left), batch_of(right));
  Type result{left->dtype, batch};
  if (left.rank() > 1) result.shape.push_back(left.size(-2));
  if (right.rank() > 1) result.shape.push_back(n);

  Product product{{1, count_of(left->shape) / k, n, k, false, options.transpose_right},
                  options.gradient_is_autocast};
  // A batched product is needed only if the right operand has batch dims. If not, the left
  // operand's batch is folded into its rows.
  if (right.rank() > 2) {
    product.batch = count_of(batch);
    product.m = left.rank() > 1 ? left.size(-2) : 1;
    left = with_batch(left, batch);
    right = with_batch(right, batch);
  }
  if (!options.bias) return left.tape->apply({product, result}, {left, right});
  return left.tape->apply({product, result}, {left, right, *options.bias});
}

Var softmax(Var x, Axes axes) {
  const Var result = softmax_values(x, axes);
  return x.tape->with_derivative(result, x, {softmax_gradient, axes}, {result});
}

Var safe_softmax(Var x, Axes axes) {
  const Var is_blank = compare(amax(detach(x), axes), scalar::Compare::kEqual, -INFINITY);
  const Var result = masked_fill(softmax_values(x, axes), is_blank, 0);
  return x.tape->with_derivative(result, x, {softmax_gradient, axes}, {result});
}

Var log_softmax(Var x, Axes axes) {
  const Var shifted = minus_max(x, axes);
  const Var result =
      cast(shifted - map<scalar::Log>(sum(map<scalar::Exp>(shifted), axes)), x->dtype);
  return x.tape->with_derivative(result, x, {log_softmax_gradient, axes}, {result});
}

}  // namespace gradiff::native
