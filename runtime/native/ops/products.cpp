// Native definitions of the matrix products and of attention.
#include "runtime/native/ops/definitions.h"

namespace gradiff::native {
namespace {

using scalar::Compare;

Var without_batch(Var x) { return reshape(x, {x.size(1), x.size(2)}); }

// Computes `torch.matmul`. If one matrix that requires grad is multiplied with a whole batch,
// PyTorch does a single large product instead of a batched one. This function does so too, so that
// the matrix's gradient is rounded once and not once for each member of the batch.
Var product(Var x, Var other) {
  floating(x->dtype);
  if (x.rank() == 3 && other.rank() == 3 && x.size(0) != other.size(0)) {
    if (x.size(0) == 1 && x.impl().requires_grad) return product(without_batch(x), other);
    if (other.size(0) == 1 && other.impl().requires_grad) return product(x, without_batch(other));
  }
  if (x.rank() <= 2 && other.rank() > 2 && x.impl().requires_grad) {
    const auto flipped = [](Var m) { return transpose(m, m.rank() - 2, m.rank() - 1); };
    return x.rank() == 1 ? product(flipped(other), x)
                         : flipped(product(flipped(other), flipped(x)));
  }
  // Decides whether autocast lowers the precision of this product's backward pass. If the right
  // operand is a vector, PyTorch's backward uses `mv`, which autocast casts only on CUDA.
  const bool lowered = other.rank() > 1 || (x.tape->device() == Device::kCuda && x.rank() > 1);
  return matmul(x, other, {.gradient_is_autocast = lowered});
}

// Computes alpha * (x @ other). As in PyTorch, the backward pass multiplies the matrices first and
// scales by `alpha` afterwards. Scaling first could make a half-precision gradient so small that it
// loses digits before the product.
Var scaled_product(Var x, Var other, double alpha) {
  if (alpha == 1) return product(x, other);
  const Var left = with_gradient_to(x, alpha, x);
  const Var unscaled = product(left, with_gradient_to(other, alpha, other));
  return with_gradient_to(unscaled, 1, detach(unscaled) * alpha);
}

Var biased_product(const Arguments& a) {
  if (a.number("alpha") == 0)
    throw Unsupported("an alpha of 0, with which BLAS may or may not see a NaN");
  // If `alpha` is not 1, half-precision operands are cast to float32. Otherwise the matrix product
  // could overflow before `alpha` scales it back into range.
  const auto working = [&](const char* name) {
    return a.number("alpha") == 1 ? a.tensor(name) : widen(a.tensor(name));
  };
  const Var result = scaled_product(working("x"), working("other"), a.number("alpha"));
  const double beta = a.number("beta");
  const Var bias = expand(working("bias"), result->shape);
  // If `beta` is 0, PyTorch ignores the bias in the forward pass, even if it holds NaN. It still
  // computes the bias's gradient as 0 times the result's gradient, which keeps a NaN there.
  const Var sum = beta != 0
                      ? map<scalar::Add>(result, bias, beta)
                      : result + with_gradient_to(bias, 0, ramp(a.tape(), *bias.impl().value, 0));
  return cast(sum, a.x()->dtype);
}

// Masks attention scores by adding -inf, as PyTorch does, so that a masked NaN stays NaN.
Var hide(Var scores, Var where) {
  return scores + masked_fill(ramp(*scores.tape, {scores->dtype, {}}, 0), where, -INFINITY);
}

Var with_mask(Var scores, const Arguments& a) {
  if (a.flag("is_causal")) {
    const Var rows = ramp(a.tape(), {scores->dtype, {scores.size(-2)}}, 0, 1);
    const Var columns = ramp(a.tape(), {scores->dtype, {scores.size(-1)}}, 0, 1);
    return hide(scores, compare(columns, Compare::kGreater, reshape(rows, {rows.size(0), 1})));
  }
  if (!a.has("attn_mask")) return scores;
  const Var mask = cast(a.tensor("attn_mask"), scores->dtype);
  if (a.tensor("attn_mask")->dtype != DType::kBool) return scores + mask;
  return hide(scores, compare(mask, Compare::kEqual, 0));
}

// Attention follows the steps of PyTorch's `math` kernel, which its documentation gives as the
// definition.
Var attention(Var query, const Arguments& a) {
  // PyTorch's fused attention kernels have a backward that autocast does not cast. It uses them
  // except on the CPU with a mask that requires grad, where it uses ordinary matrix products.
  const bool learns_mask = a.has("attn_mask") && a.tensor("attn_mask").impl().requires_grad;
  const bool fused = !learns_mask || a.tape().device() == Device::kCuda;
  const double scale = a.has("scale") ? a.number("scale") : 1 / std::sqrt(query.size(-1));
  // Query and key are each multiplied by the square root of the attention scale. Scaling only after
  // their product could overflow even where the scaled scores are in range.
  const double root = std::sqrt(std::abs(scale));
  const Var scores = with_mask(
      matmul(query * std::copysign(root, scale), widen(a.tensor("key")) * root, {true, !fused}), a);
  return matmul(safe_softmax(scores, axis_bit(scores.rank() - 1)), widen(a.tensor("value")),
                {false, !fused});
}

}  // namespace

void define_products(Definitions& d) {
  for (const char* name : {"matmul", "mm", "bmm", "mv", "dot"})
    d.add(name, [](const Arguments& a) { return product(a.x(), a.tensor("other")); });
  for (const char* name : {"addmm", "baddbmm"}) d.add(name, biased_product);
  d.add("linear", [](const Arguments& a) {
    return matmul(a.x(), a.tensor("weight"),
                  {.transpose_right = true,
                   .bias = a.has("bias") ? std::optional(a.tensor("bias")) : std::nullopt});
  });
  d.add_fused("scaled_dot_product_attention", attention);
}

}  // namespace gradiff::native
