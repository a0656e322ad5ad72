// Declares the matrix products and attention.
#include <fmt/core.h>

#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Trait;

Shape product_shape(const TensorType& left, const TensorType& right) {
  require(left.rank() > 0 && right.rank() > 0, "operands with at least 1 dim");
  if (left.size(-1) != right.size(right.rank() == 1 ? 0 : -2)) {
    throw RuleError(fmt::format("expected inner sizes that match, not {} and {}",
                                to_string(left.shape), to_string(right.shape)));
  }
  Shape shape = broadcast_or_fail(without_last(left.shape, 2), without_last(right.shape, 2));
  if (left.rank() > 1) shape.push_back(left.size(-2));
  if (right.rank() > 1) shape.push_back(right.size(-1));
  return shape;
}

// CUDA has no matrix products of integers, so a generated program avoids them there.
void avoid_integers_on_cuda(const Args& a) {
  a.avoid(a.device() == Device::kCuda && !is_differentiable(a.x().dtype),
          "an integer product on CUDA");
}

TensorType product(const Args& a) {
  require_input_dtype(a, {"other"});
  avoid_integers_on_cuda(a);
  return {a.x().dtype, product_shape(a.x(), a.tensor("other"))};
}

// The type rule of a product that does not broadcast, such as `mm`, whose operands have exactly
// this rank.
auto product_with_rank(int rank) {
  return [rank](const Args& a) {
    const Tensor& other = a.tensor("other");
    require(other.rank() == rank && without_last(other.shape, 2) == without_last(a.x().shape, 2),
            fmt::format("other to have {} dims and the same batch size", rank));
    return product(a);
  };
}

Shape right_matrix(Draw& d) {
  return concat(without_last(d.x().shape, 2), {d.x().size(-1), d.size()});
}
Shape right_vector(Draw& d) { return {d.x().size(-1)}; }

Shape any_right_operand(Draw& d) {
  if (d.rng().chance(0.1)) return right_vector(d);
  const Shape batch = d.broadcastable(without_last(d.x().shape, 2));
  return concat(batch, {d.x().size(-1), d.size()});
}

// Declares an op such as `addmm`, which computes `beta * bias + alpha * (x @ other)`.
void declare_fused(Table& t, const std::string& name, int rank, int other_rank, Cast cpu,
                   bool sums_batch) {
  const auto result_shape = [=](const Args& a) {
    const Shape shape = product_with_rank(other_rank)(a).shape;
    return sums_batch ? last(shape, 2) : shape;
  };
  t.add(name, "torch." + name + "({bias}, {x}, {other}{...})")
      .input(kFloats, {rank, rank})
      .arg("other", weights(other_rank == 1 ? right_vector : right_matrix))
      .arg("bias", shaped([=](Draw& d) { return d.broadcastable(result_shape(d.args())); }))
      .option("beta", 1, numbers({0, 0.5, -1, 2}))
      .option("alpha", 1, numbers({0, 0.5, -1, 2}))
      .autocast(cpu, kLower)
      .weighs(name == "addmm" ? 2 : 0.7)
      .gives([=](const Args& a) {
        require_input_dtype(a, {"bias"});
        require_broadcasts_to(a, "bias", result_shape(a));
        return TensorType{a.x().dtype, result_shape(a)};
      });
}

void declare_linear(Table& t) {
  const Domain bias = shaped([](Draw& d) { return Shape{d.args().tensor("weight").size(0)}; });
  t.functional("linear")
      .input(kFloats | kComplexes, {1})
      .arg("weight", weights([](Draw& d) {
             return Shape{d.size(), d.x().size(-1)};
           }))
      .option("bias", kNone, bias)
      .autocast(kLower, kLower)
      .with(kTakesEmpty)
      .weighs(8)
      .gives([](const Args& a) {
        const int64_t features = a.tensor("weight").size(0);
        require_input_dtype(a, {"weight", "bias"});
        require_shape(a, "weight", {features, a.x().size(-1)});
        require_shape(a, "bias", {features});
        return TensorType{a.x().dtype, with_size(a.x().shape, -1, features)};
      });
  t.functional("bilinear")
      .input(kFloats, {1, 3})
      .arg("other", shaped([](Draw& d) { return with_size(d.x().shape, -1, d.size()); }))
      .arg("weight", weights([](Draw& d) {
             return Shape{d.rng().between(1, 4), d.x().size(-1), d.args().tensor("other").size(-1)};
           }))
      .option("bias", kNone, bias)
      .autocast(kKeep, kWidest)
      .weighs(0.3)
      .gives([](const Args& a) {
        const int64_t features = a.tensor("weight").size(0);
        const int64_t width = a.tensor("other").size(-1);
        require_input_dtype(a, {"other", "weight", "bias"});
        require_shape(a, "other", with_size(a.x().shape, -1, width));
        require_shape(a, "weight", {features, a.x().size(-1), width});
        require_shape(a, "bias", {features});
        return TensorType{a.x().dtype, with_size(a.x().shape, -1, features)};
      });
}

void declare_attention(Table& t) {
  t.group("attention");
  const auto scores = [](const Args& a) {
    return with_size(a.x().shape, -1, a.tensor("key").size(-2));
  };
  t.functional("scaled_dot_product_attention")
      .input(kFloats, {3, 4})
      .arg("key", shaped([](Draw& d) {
             return d.rng().chance(0.6) ? d.x().shape : with_size(d.x().shape, -2, d.size());
           }))
      .arg("value", shaped([](Draw& d) { return d.args().tensor("key").shape; }))
      .option("attn_mask", kNone,
              {Kind::kTensor,
               [=](Draw& d) {
                 const DType dtype = d.rng().chance(0.5) ? DType::kBool : d.x().dtype;
                 const int rank = d.rng().chance(0.5) ? 2 : d.x().rank();
                 return d.supply({{dtype, last(scores(d.args()), rank)}});
               }})
      .flag("is_causal")
      .option("scale", kNone, numbers({1.0, 0.3, 0.05}))
      .autocast(kLower, kLower)
      .with(kStrided)
      .with(kOnceDifferentiable)
      .with(kNoForwardAD)
      .gives([=](const Args& a) {
        // Eager's fused kernel scales the causal mask too, and zero times infinity is NaN.
        a.avoid(a.flag("is_causal") && a.has("scale") && a.number("scale") <= 0,
                "a scale that is not positive");
        require(a.tensor("key").rank() == a.x().rank(), "a key with as many dims as x");
        const Shape keys = with_size(a.x().shape, -2, a.tensor("key").size(-2));
        const int64_t width = a.tensor("value").size(-1);
        require_input_dtype(a, {"key", "value"});
        require_shape(a, "key", keys);
        require_shape(a, "value", with_size(keys, -1, width));
        require_dtype(a, "attn_mask", {DType::kBool, a.x().dtype});
        require_broadcasts_to(a, "attn_mask", scores(a));
        require(!a.has("attn_mask") || !a.flag("is_causal"), "attn_mask or is_causal, not both");
        return TensorType{a.x().dtype, with_size(a.x().shape, -1, width)};
      });
}

}  // namespace

void declare_products(Table& t) {
  t.group("product");
  t.add("matmul", "{x} @ {other}")
      .input(kNumbers | kComplexes, {1})
      .arg("other", weights(any_right_operand))
      .autocast(kLower, kLower)
      .with(kTakesEmpty)
      .with(kStrided)
      .weighs(8)
      .gives(product);
  t.torch("mm")
      .input(kNumbers | kComplexes, {2, 2})
      .arg("other", weights(right_matrix))
      .autocast(kLower, kLower)
      .weighs(2)
      .gives(product_with_rank(2));
  t.torch("bmm")
      .input(kNumbers | kComplexes, {3, 3})
      .arg("other", weights(right_matrix))
      .autocast(kLower, kLower)
      .weighs(2)
      .gives(product_with_rank(3));
  t.torch("mv")
      .input(kFloats, {2, 2})
      .arg("other", weights(right_vector))
      .autocast(kKeep, kLower)
      .weighs(0.5)
      .gives(product_with_rank(1));
  t.torch("dot")
      .input(kFloats, {1, 1})
      .arg("other", weights(right_vector))
      .autocast(kKeep, kWidest)
      .weighs(0.5)
      .gives(product_with_rank(1));
  declare_fused(t, "addmm", 2, 2, kLower, false);
  declare_fused(t, "baddbmm", 3, 3, kLower, false);
  declare_fused(t, "addbmm", 3, 3, kLower, true);
  declare_fused(t, "addmv", 2, 1, kKeep, false);
  declare_linear(t);
  t.torch("outer")
      .input(kNumbers, {1, 1})
      .arg("other", shaped([](Draw& d) { return Shape{d.size()}; }))
      .weighs(0.5)
      .gives([](const Args& a) {
        require(a.tensor("other").rank() == 1, "other to have 1 dim");
        return TensorType{result_type(a, {"x", "other"}),
                          concat(a.x().shape, a.tensor("other").shape)};
      });
  t.add("vecdot", "torch.linalg.vecdot")
      .input(kFloats, {1})
      .arg("other", like_input())
      .option("dim", -1, axis())
      .autocast(kLower, kLower)
      .weighs(0.5)
      .gives([](const Args& a) {
        require_like_input(a, {"other"});
        return TensorType{a.x().dtype, reduced(a.x().shape, {a.dim()}, false)};
      });
  declare_attention(t);
}

}  // namespace gradiff
