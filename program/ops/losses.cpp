// Declares the loss functions and the distances.
#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Range;
using enum Trait;

// The type of a loss's result, which has the shape `unreduced` under `reduction=none` and is a
// scalar otherwise.
TensorType loss_type(const Args& a, Shape unreduced) {
  return {a.x().dtype, a.word("reduction") == "none" ? std::move(unreduced) : Shape{}};
}

void avoid_gradient(const Args& a, std::string_view param) {
  a.avoid(a.has(param) && a.tensor(param).requires_grad(), "a gradient that is not implemented");
}

TensorType elementwise(const Args& a) {
  require_like_input(a, {"target"});
  return loss_type(a, a.x().shape);
}

Op& reducing(Op& op) {
  return op.choice("reduction", {"mean", "sum", "none"}).autocast(kFloat32, kFloat32);
}

Op& pairwise(Table& t, const std::string& name, Domain target, Range range = kAny) {
  return reducing(t.functional(name).input(kFloats, {}, range).arg("target", std::move(target)))
      .gives(elementwise);
}

Shape without_classes(const TensorType& scores) {
  return reduced(scores.shape, {scores.rank() == 1 ? 0 : 1}, false);
}

int64_t class_count(const TensorType& scores) { return scores.size(scores.rank() == 1 ? 0 : 1); }

Op& classifying(Table& t, const std::string& name, DTypes dtypes, Ranks ranks) {
  return reducing(
             t.functional(name)
                 .input(dtypes, ranks)
                 .arg("target", {Kind::kTensor,
                                 [](Draw& d) {
                                   return d.indices(without_classes(d.x()), class_count(d.x()));
                                 }})
                 .option("weight", kNone,
                         constant([](Draw& d) { return Shape{class_count(d.x())}; }, kPositive)))
      .gives([](const Args& a) {
        require_indices(a, "target", class_count(a.x()));
        require_shape(a, "target", without_classes(a.x()));
        require_input_dtype(a, {"weight"});
        require_shape(a, "weight", {class_count(a.x())});
        avoid_gradient(a, "weight");
        a.avoid(class_count(a.x()) == 1, "a single class");
        return loss_type(a, without_classes(a.x()));
      });
}

void declare_regression(Table& t) {
  pairwise(t, "mse_loss", like_input()).weighs(3);
  pairwise(t, "l1_loss", like_input());
  pairwise(t, "smooth_l1_loss", like_input()).option("beta", 1.0, numbers({0.0, 0.5, 2.0}));
  pairwise(t, "huber_loss", like_input()).option("delta", 1.0, numbers({0.5, 2.0}));
  pairwise(t, "kl_div", like_input(kUnit)).flag("log_target");
  pairwise(t, "poisson_nll_loss", like_input(kPositive), kPositive)
      .flag("log_input", true)
      .flag("full");
  pairwise(t, "soft_margin_loss", constant(input_shape));
  pairwise(t, "binary_cross_entropy_with_logits", like_input(kUnit))
      .option("pos_weight", kNone, constant(input_shape, kPositive))
      .gives([](const Args& a) {
        require_like_input(a, {"pos_weight"});
        avoid_gradient(a, "pos_weight");
        return elementwise(a);
      });
  reducing(t.functional("margin_ranking_loss")
               .input(kFloats)
               .arg("other", like_input())
               .arg("target", constant(input_shape)))
      .option("margin", 0, numbers({0.5, 1.0}))
      .gives([](const Args& a) {
        require_like_input(a, {"other"});
        return elementwise(a);
      });
}

void declare_classification(Table& t) {
  classifying(t, "cross_entropy", kFloats, {1, 4})
      .option("ignore_index", -100, integers(0, 1))
      .option("label_smoothing", 0.0, numbers({0.1, 0.5}))
      .weighs(3);
  classifying(t, "nll_loss", kFloats, {1, 4}).option("ignore_index", -100, integers(0, 1));
  classifying(t, "multi_margin_loss", kWideFloats, {2, 2})
      .option("p", 1, integers(1, 2))
      .option("margin", 1.0, numbers({0.5, 2.0}))
      .with(kOnceDifferentiable);
  // This loss takes class labels, where -1 marks the end of a row's labels. The generator draws
  // indices from 0 up, so the Python subtracts 1 to make -1 occur.
  reducing(t.add("multilabel_margin_loss", "F.multilabel_margin_loss({x}, {target} - 1{...})")
               .input(kWideFloats, {2, 2})
               .arg("target", {Kind::kTensor,
                               [](Draw& d) { return d.indices(d.x().shape, d.x().size(1) + 1); }}))
      .with(kOnceDifferentiable)
      .gives([](const Args& a) {
        require_indices(a, "target", a.x().size(1) + 1);
        require_shape(a, "target", a.x().shape);
        return loss_type(a, {a.x().size(0)});
      });
}

void declare_distances(Table& t) {
  t.functional("cosine_similarity")
      .input(kFloats, {1})
      .arg("other", like_input())
      .arg("dim", axis())
      .autocast(kKeep, kFloat32)
      .gives([](const Args& a) {
        require_like_input(a, {"other"});
        return TensorType{a.x().dtype, reduced(a.x().shape, {a.dim()}, false)};
      });
  reducing(t.functional("triplet_margin_loss")
               .input(kFloats, {2, 2})
               .arg("positive", like_input())
               .arg("negative", like_input()))
      .option("margin", 1.0, numbers({0.5, 3.0}))
      .option("p", 2, numbers({1, 3}))
      .flag("swap")
      .weighs(0.5)
      .gives([](const Args& a) {
        require_like_input(a, {"positive", "negative"});
        return loss_type(a, {a.x().size(0)});
      });
  t.torch("cdist")
      .input(kWideFloats, {2, 3})
      .arg("other", shaped([](Draw& d) { return with_size(d.x().shape, -2, d.size()); }))
      .option("p", 2.0, numbers({1.0, 3.0}))
      .autocast(kFloat32, kFloat32)
      .with(kOnceDifferentiable)
      .weighs(0.5)
      .gives([](const Args& a) {
        require(a.tensor("other").rank() == a.x().rank(), "other to have as many dims as x");
        const int64_t count = a.tensor("other").size(-2);
        require_input_dtype(a, {"other"});
        require_shape(a, "other", with_size(a.x().shape, -2, count));
        return TensorType{a.x().dtype, with_size(a.x().shape, -1, count)};
      });
}

}  // namespace

void declare_losses(Table& t) {
  t.group("loss");
  declare_regression(t);
  declare_classification(t);
  declare_distances(t);
}

}  // namespace gradiff
