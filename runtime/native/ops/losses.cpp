// Native definitions of the loss functions.
#include "runtime/native/ops/definitions.h"

namespace gradiff::native {
namespace {

using namespace scalar;

Var total(Var x) { return with_shape(sum(x, axes_from(x, 0)), {}); }

Var reduce(Var losses, const Arguments& a) {
  if (a.value("reduction") == "none") return losses;
  return a.value("reduction") == "sum" ? total(losses) : total(losses) / count_of(losses->shape);
}

// Defines a regression loss such as `mse_loss`. The function `loss` computes each element's loss
// from the prediction minus the target.
void define_regression(Definitions& d, std::string_view op, Var (*loss)(Var, const Arguments&)) {
  d.add_fused(op, [=](Var x, const Arguments& a) {
    return reduce(loss(x - widen(a.tensor("target")), a), a);
  });
}

Var negative_likelihood(Var log_probabilities, const Arguments& a, double smoothing) {
  const Var x = log_probabilities;
  const int class_dim = x.rank() == 1 ? 0 : 1;
  const Axes classes = axis_bit(class_dim);
  Dims along_classes(x.rank() - class_dim, 1);
  along_classes[0] = x.size(class_dim);
  Dims per_sample = x->shape;
  per_sample[class_dim] = 1;

  const Var target = with_shape(cast(a.tensor("target"), x->dtype), per_sample);
  const Var numbers =
      with_shape(ramp(a.tape(), {x->dtype, {along_classes[0]}}, 0, 1), along_classes);
  const Var is_other = compare(numbers, Compare::kLess | Compare::kGreater, target);
  const Var is_ignored = compare(target, Compare::kEqual, a.number("ignore_index"));
  const Var weight = a.has("weight") ? with_shape(widen(a.tensor("weight")), along_classes)
                                     : ramp(a.tape(), {x->dtype, along_classes}, 1);
  const auto at_target = [&](Var values) { return sum(masked_fill(values, is_other, 0), classes); };

  // Each sample's weight is that of its target class, or 0 if the sample is ignored. Unwanted
  // values are masked, here and below, because multiplying a NaN by 0 would leave a NaN.
  const Var weights = masked_fill(at_target(weight), is_ignored, 0);
  Var losses = at_target(x) * weights * (smoothing - 1);
  losses = masked_fill(losses, is_ignored, 0);
  if (smoothing > 0) {
    losses = losses -
             masked_fill(sum(x * weight, classes), is_ignored, 0) * (smoothing / along_classes[0]);
  }
  losses = with_shape(losses, without(per_sample, classes));
  if (a.value("reduction") != "mean") return reduce(losses, a);
  return total(losses) / total(weights);
}

}  // namespace

void define_losses(Definitions& d) {
  define_regression(d, "mse_loss", [](Var error, const Arguments&) { return error * error; });
  define_regression(d, "l1_loss", [](Var error, const Arguments&) { return map<Abs>(error); });
  define_regression(d, "huber_loss", [](Var error, const Arguments& a) {
    return map<Huber>(error, 0, a.number("delta"));
  });
  define_regression(d, "smooth_l1_loss", [](Var error, const Arguments& a) {
    const double beta = a.number("beta");
    return beta == 0 ? map<Abs>(error) : map<Huber>(error, 0, beta) / beta;
  });
  d.add_fused("nll_loss", [](Var x, const Arguments& a) { return negative_likelihood(x, a, 0); });
  d.add_fused("cross_entropy", [](Var x, const Arguments& a) {
    return negative_likelihood(log_softmax(x, axis_bit(x.rank() == 1 ? 0 : 1)), a,
                               std::max(0.0, a.number("label_smoothing")));
  });
}

}  // namespace gradiff::native
