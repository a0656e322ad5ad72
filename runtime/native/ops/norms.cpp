// Native definitions of the normalisation ops.
#include "runtime/native/ops/definitions.h"

namespace gradiff::native {
namespace {

using scalar::Rsqrt;

Var standardize_gradient(const Derivative& d, Var gradient, std::span<const Var> saved) {
  const Var standardized = saved[0];
  const Var inverse_deviation = saved[1];
  const Var g = in_accumulator(gradient);
  const Var centered = g - mean(g, d.axes);
  return (centered - standardized * mean(centered * standardized, d.axes)) * inverse_deviation;
}

// Returns (x - mean) / sqrt(variance + eps) over `axes`. The statistics are computed in float64,
// because PyTorch's kernels differ in when their float32 statistics overflow or lose precision. The
// backward formula is hand-written, because the automatic one cubes rsqrt's result, and that cube
// can underflow.
Var standardize(Var x, Axes axes, const Arguments& a, bool as_batch_norm = false) {
  const Var wide = in_accumulator(detach(x));
  const Var centered = wide - mean(wide, axes);
  const Var variance = mean(centered * centered, axes) + a.number("eps");
  Var inverse_deviation = map<Rsqrt>(variance);
  // With eps = 0, a constant channel has a variance of 0. PyTorch's batch norm then gives zeros,
  // whereas its other norms give NaN.
  if (as_batch_norm && a.number("eps") == 0)
    inverse_deviation =
        masked_fill(inverse_deviation, compare(variance, scalar::Compare::kEqual, 0), 0);
  const Var result = centered * inverse_deviation;
  return a.tape().with_derivative(cast(result, x->dtype), x, {standardize_gradient, axes},
                                  {result, inverse_deviation});
}

Axes trailing_axes(const Arguments& a) {
  return axes_from(a.x(), a.x().rank() - static_cast<int>(a.integers("normalized_shape").size()));
}

// Returns a weight or bias in `x`'s dtype. With `by_channel`, it is reshaped to broadcast along dim
// 1.
Var parameter(Var x, const Arguments& a, std::string_view param, bool by_channel) {
  const Var values = cast(a.tensor(param), x->dtype);
  if (!by_channel) return values;
  Dims shape(x.rank() - 1, 1);
  shape[0] = x.size(1);
  return with_shape(values, shape);
}

Var affine(Var x, const Arguments& a, bool by_channel) {
  if (a.has("weight")) x = x * parameter(x, a, "weight", by_channel);
  return a.has("bias") ? x + parameter(x, a, "bias", by_channel) : x;
}

Var batch_norm(Var x, const Arguments& a) {
  if (a.flag("training")) {
    if (a.has("running_mean")) throw Unsupported("batch_norm's writes to its statistics");
    return affine(standardize(x, axes_from(x, 0) & ~axis_bit(1), a, true), a, true);
  }
  const Var centered = x - parameter(x, a, "running_mean", true);
  return affine(centered * map<Rsqrt>(parameter(x, a, "running_var", true) + a.number("eps")), a,
                true);
}

}  // namespace

void define_norms(Definitions& d) {
  d.add_fused("layer_norm", [](Var x, const Arguments& a) {
    return affine(standardize(x, trailing_axes(a), a), a, false);
  });
  d.add_fused("rms_norm", [](Var x, const Arguments& a) {
    const double eps = a.has("eps") ? a.number("eps") : epsilon(x->dtype);
    const Var scaled = x * map<Rsqrt>(mean(map<scalar::Pow>(x, 2), trailing_axes(a)) + eps);
    return a.has("weight") ? scaled * parameter(x, a, "weight", false) : scaled;
  });
  d.add_fused("batch_norm", batch_norm);
  d.add_fused("instance_norm", [](Var x, const Arguments& a) {
    return affine(standardize(x, axes_from(x, 2), a, true), a, true);
  });
  d.add_fused("group_norm", [](Var x, const Arguments& a) {
    const int groups = x.size(0) * a.integer("num_groups");
    const Var grouped = with_shape(x, {groups, count_of(x->shape) / groups});
    return affine(with_shape(standardize(grouped, axis_bit(1), a), x->shape), a, true);
  });
}

}  // namespace gradiff::native
