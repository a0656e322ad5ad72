// The sequences that compilers pattern-match. Their bugs lie in the details that a pattern forgets
// to check, so every detail is drawn.
#include <cmath>

#include "generators/moves.h"

namespace gradiff {
namespace {

void add_from_group(Builder& b, std::string_view group) {
  b.emit_any([&](const Op& op) { return op.group == group; }, {Ref{b.cursor()}});
}

void add_drawn(Builder& b, std::string_view op, const std::vector<Value>& leading = {}) {
  require(b.attempt([&] { b.emit(b.draw(op_named(op), leading)); }, 6), "arguments that fit");
}

// Rearranges the last three dims, by one op or by two.
Ref rearranged(Builder& b, const Ref& tensor, bool heads_first, bool transposed) {
  if (heads_first && transposed && b.rng().chance(0.3)) {
    return b.apply("permute", {tensor, Shape{0, 2, 3, 1}});
  }
  Ref result = tensor;
  if (heads_first) {
    result = b.rng().chance(0.7) ? b.apply("permute", {tensor, Shape{0, 2, 1, 3}})
                                 : b.apply("transpose", {tensor, 1, 2});
  }
  if (!transposed) return result;
  return b.rng().chance(0.8) ? b.apply("transpose", {result, -2, -1}) : b.apply("mT", {result});
}

Ref scaled(Builder& b, const Ref& tensor, int64_t width) {
  const double factor = b.rng().pick({std::sqrt(static_cast<double>(width)), 0.7, 2.0, 1.0});
  return b.rng().chance(0.5) ? b.apply("div", {tensor, factor})
                             : b.apply("mul", {tensor, 1 / factor});
}

Ref masked(Builder& b, const Ref& scores) {
  const TensorType type = b.type_of(scores);
  const Shape shape = b.broadcastable(type.shape);
  if (b.rng().chance(0.6)) return b.apply("add", {scores, b.supply({{type.dtype, shape}})});
  return b.apply("masked_fill", {scores, b.supply({{DType::kBool, shape}}), -1e4});
}

void add_attention(Builder& b) {
  Rng& rng = b.rng();
  Ref query{b.pick({kFloats, {4, 4}}).name()};
  const TensorType type = b.type_of(query);
  const bool heads_first = rng.chance(0.6);
  const Ref key{b.supply({type}).name()};
  const Ref value{b.supply({type}).name()};
  query = rearranged(b, query, heads_first, false);
  const bool scale_first = rng.chance(0.2);
  if (scale_first) query = scaled(b, query, type.size(-1));
  Ref scores = b.apply("matmul", {query, rearranged(b, key, heads_first, true)});
  if (!scale_first && rng.chance(0.9)) scores = scaled(b, scores, type.size(-1));
  if (rng.chance(0.4)) scores = masked(b, scores);
  const bool upcast = rng.chance(0.15);
  if (upcast) scores = b.apply("to", {scores, DType::kF32});
  Ref weights = b.apply("softmax", {scores, rng.pick({-1, -1, -1, 3, -2})});
  if (upcast) weights = b.apply("to", {weights, type.dtype});
  if (rng.chance(0.15)) weights = b.apply("dropout", {weights, 0.1}, {{"training", false}});
  b.apply("matmul", {weights, rearranged(b, value, heads_first, false)});
}

void add_convolution(Builder& b) {
  add_drawn(b, b.rng().pick({"conv2d", "conv2d", "conv2d", "conv1d", "conv_transpose2d"}));
  if (b.rng().chance(0.8)) {
    add_drawn(b, b.rng().pick({"batch_norm", "batch_norm", "group_norm", "instance_norm"}),
              {Ref{b.cursor()}});
  }
  add_from_group(b, "activation");
  if (b.rng().chance(0.3)) add_from_group(b, "pooling");
}

void add_linear(Builder& b) {
  const Value input = b.pick({kFloats, {2, 3}});
  add_drawn(b, b.rng().pick({"linear", "linear", "matmul", "addmm"}), {input});
  const Ref product{b.cursor()};
  if (b.rng().chance(0.4)) add_drawn(b, "add", {product});
  add_from_group(b, "activation");
  // A gate or a residual, as in transformers' feed-forward layers.
  const Ref activated{b.cursor()};
  if (b.rng().chance(0.4)) b.apply(b.rng().pick({"mul", "add"}), {activated, product});
}

}  // namespace

void add_block(Builder& b) { b.rng().pick({add_attention, add_convolution, add_linear})(b); }

}  // namespace gradiff
