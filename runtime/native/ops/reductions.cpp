// Native definitions of the reductions.
#include "runtime/native/ops/definitions.h"

namespace gradiff::native {
namespace {

using namespace scalar;

// Removes the reduced dims, which `reduced` still has with size 1, unless `keepdim` is set.
Var as_asked(Var reduced, const Arguments& a) {
  return a.flag("keepdim") ? reduced : with_shape(reduced, without(reduced->shape, a.axes()));
}

double degrees_of_freedom(const Arguments& a) {
  return std::max(0.0, count_along(a.x(), a.axes()) - a.number("correction"));
}

// Returns the variance of `x`, without a gradient. As in PyTorch it is computed in float64, so that
// the sum of squares cannot overflow while the variance itself is in range.
Var variance_values(Var x, const Arguments& a) {
  const Var wide = in_accumulator(detach(x));
  const Var centered = wide - mean(wide, a.axes());
  return sum(centered * centered, a.axes()) / degrees_of_freedom(a);
}

// The variance's gradient treats the mean as a constant, since the deviations from it sum to zero.
Var variance_gradient(const Derivative& d, Var gradient, std::span<const Var> saved) {
  const Var x = saved[0];
  return gradient * (2 / d.number) * (x - mean(x, d.axes));
}

Var variance(Var x, const Arguments& a) {
  return as_asked(
      a.tape().with_derivative(cast(variance_values(x, a), x->dtype), x,
                               {variance_gradient, a.axes(), degrees_of_freedom(a)}, {x}),
      a);
}

Var deviation_gradient(const Derivative& d, Var gradient, std::span<const Var> saved) {
  const Var result = saved[1];
  return variance_gradient(
      d, masked_fill(gradient / (result * 2), compare(result, Compare::kEqual, 0), 0), saved);
}

Var deviation(Var x, const Arguments& a) {
  const Var result = cast(map<Sqrt>(variance_values(x, a)), x->dtype);
  return as_asked(
      a.tape().with_derivative(result, x, {deviation_gradient, a.axes(), degrees_of_freedom(a)},
                               {x, result}),
      a);
}

Var logsumexp_gradient(const Derivative& /*d*/, Var gradient, std::span<const Var> saved) {
  return gradient * map<Exp>(saved[0] - saved[1]);
}

Var logsumexp(Var x, const Arguments& a) {
  const Var values = detach(x);
  const Var largest = amax(values, a.axes());
  const Var shift = masked_fill(largest, compare(map<Abs>(largest), Compare::kEqual, INFINITY), 0);
  const Var result = map<Log>(sum(map<Exp>(values - shift), a.axes())) + shift;
  return as_asked(a.tape().with_derivative(result, x, {logsumexp_gradient}, {x, result}), a);
}

// Casts the first operand to the dtype that the op's `dtype=` argument asks for, if any.
Var as_requested(const Arguments& a) { return cast(a.x(), a.dtype_or("dtype", a.x()->dtype)); }

// Whether a reduction keeps a dim that lies between two dims that it reduces, as `sum(dim=[0, 2])`
// does. Dims of size 1 are ignored.
bool reduces_separate_dims(const Arguments& a) {
  int runs = 0;
  bool is_in_run = false;
  for (int dim = 0; dim < a.x().rank(); ++dim) {
    if (a.x().size(dim) == 1) continue;
    const bool is_reduced = (a.axes() & axis_bit(dim)) != 0;
    runs += is_reduced && !is_in_run ? 1 : 0;
    is_in_run = is_reduced;
  }
  return runs > 1;
}

// Computes `sum` with its optional `dtype=` argument. PyTorch normally casts the operand to that
// dtype before summing. But on the CPU, if the dtype is half precision and the reduced dims are not
// adjacent, it sums a float32 copy of the operand and rounds only the total.
Var requested_sum(const Arguments& a) {
  const DType dtype = a.dtype_or("dtype", a.x()->dtype);
  const bool skips_rounding =
      is_half(dtype) && a.tape().device() == Device::kCpu && reduces_separate_dims(a);
  const Var x = cast(a.x(), skips_rounding ? DType::kF32 : dtype);
  return cast(as_asked(sum(x, a.axes()), a), dtype);
}

}  // namespace

void define_reductions(Definitions& d) {
  d.add("sum", requested_sum);
  d.add("mean", [](const Arguments& a) {
    // Unlike `sum`, `mean` does not round its operand to a half-precision `dtype` first.
    const DType dtype = a.dtype_or("dtype", a.x()->dtype);
    return cast(as_asked(mean(cast(a.x(), promote(dtype, DType::kF32)), a.axes()), a), dtype);
  });
  d.add_fused("amax", [](Var x, const Arguments& a) { return as_asked(amax(x, a.axes()), a); });
  d.add_fused("amin",
              [](Var x, const Arguments& a) { return as_asked(amax(x * -1, a.axes()) * -1, a); });
  d.add_fused("var", variance);
  d.add_fused("std", deviation);
  d.add_fused("logsumexp", logsumexp);
  for (const auto& [name, function] :
       {std::pair{"softmax", &softmax}, {"log_softmax", &log_softmax}}) {
    d.add(name, [normalize = function](const Arguments& a) {
      return normalize(as_requested(a), a.axes());
    });
  }
}

}  // namespace gradiff::native
