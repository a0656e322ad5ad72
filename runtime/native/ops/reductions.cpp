#include "runtime/native/ops/definitions.h"

namespace gradiff::native {
namespace {

using namespace scalar;

// `reduced` still has all its dims.
Var as_asked(Var reduced, const Arguments& a) {
  return a.flag("keepdim") ? reduced : with_shape(reduced, without(reduced->shape, a.axes()));
}

Var variance(Var x, const Arguments& a) {
  const Var centered = x - mean(x, a.axes());
  const double samples = std::max(0.0, count_along(x, a.axes()) - a.number("correction"));
  return as_asked(sum(centered * centered, a.axes()) / samples, a);
}

// The first operand in the dtype that `dtype=` asks for.
Var as_requested(const Arguments& a) { return cast(a.x(), a.dtype_or("dtype", a.x()->dtype)); }

}  // namespace

void define_reductions(Definitions& d) {
  d.add("sum", [](const Arguments& a) { return as_asked(sum(as_requested(a), a.axes()), a); });
  d.add("mean", [](const Arguments& a) {
    // Unlike `sum`, it does not round its operand to a half-precision `dtype` first.
    const DType dtype = a.dtype_or("dtype", a.x()->dtype);
    return cast(as_asked(mean(cast(a.x(), promote(dtype, DType::kF32)), a.axes()), a), dtype);
  });
  d.add_fused("amax", [](Var x, const Arguments& a) { return as_asked(peak(x, a.axes()), a); });
  d.add_fused("amin",
              [](Var x, const Arguments& a) { return as_asked(peak(x * -1, a.axes()) * -1, a); });
  d.add_fused("var", variance);
  d.add_fused("std", [](Var x, const Arguments& a) {
    // PyTorch's sum of squares is in float64, and does not overflow before the root does.
    return map<Deviation>(variance(cast(x, DType::kF64), a));
  });
  d.add_fused("logsumexp", [](Var x, const Arguments& a) {
    const Var largest = peak(detach(x), a.axes());
    const Var shift =
        masked_fill(largest, compare(map<Abs>(largest), Compare::kEqual, INFINITY), 0);
    return as_asked(map<Log>(sum(map<Exp>(x - shift), a.axes())) + shift, a);
  });
  for (const auto& [name, function] :
       {std::pair{"softmax", &softmax}, {"log_softmax", &log_softmax}}) {
    d.add(name, [normalize = function](const Arguments& a) {
      const Var x = as_requested(a);
      return cast(normalize(widen(x), a.axes()), x->dtype);
    });
  }
}

}  // namespace gradiff::native
