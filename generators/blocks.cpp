// Generates op sequences that compilers replace with fused kernels: attention, convolution with a
// norm, and a linear layer with an activation. Such a rewrite goes wrong when its pattern forgets
// to check a detail, so every detail is drawn at random.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "generators/blocks.h"

#include "support/containers.h"

namespace gradiff {
namespace {

void add_from_group(Builder& b, std::string_view group) {
  b.emit_any([&](const Op& op) { return op.group == group; }, {Ref{b.cursor()}});
}

void add_drawn(Builder& b, std::string_view op, const std::vector<Value>& leading = {}) {
  require(b.attempt([&] { b.emit(b.draw(op_named(op), leading)); }, 6), "arguments that fit");
}

// Swaps two dims, in one of the ways that people write it.
Ref swapped(Builder& b, const Ref& tensor, int64_t dim, int64_t later_dim) {
  const int rank = b.type_of(tensor).rank();
  if (dim == rank - 2)
    return b.rng().chance(0.8) ? b.apply("transpose", {tensor, -2, -1}) : b.apply("mT", {tensor});
  if (b.rng().chance(0.3)) return b.apply("transpose", {tensor, dim, later_dim});
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[dim], order[later_dim]);
  return b.apply("permute", {tensor, order});
}

// Puts the tensor's dims into this order, by one `permute` or by a series of swaps.
Ref permuted(Builder& b, Ref tensor, const Shape& order) {
  Shape current(order.size());
  std::iota(current.begin(), current.end(), 0);
  const int64_t rank = std::ssize(order);
  for (int64_t dim = 0; dim < rank && current != order; ++dim) {
    if (current[dim] == order[dim]) continue;
    const auto position = [&](int64_t wanted) {
      return std::ranges::find(current, wanted) - current.begin();
    };
    if (b.rng().chance(0.2)) return b.apply("permute", {tensor, map_to_vector(order, position)});
    const int64_t other = position(order[dim]);
    std::swap(current[dim], current[other]);
    tensor = swapped(b, tensor, dim, other);
  }
  return tensor;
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
  // `order` is the permutation that gives the query, key and value the dims that attention expects:
  // batch, heads, sequence and head size.
  Shape order = rng.chance(0.6) ? Shape{0, 2, 1, 3} : Shape{0, 1, 2, 3};
  if (rng.chance(0.1)) rng.shuffle(order);
  const Shape transposed{order[0], order[1], order[3], order[2]};
  const Ref key{b.supply({type}).name()};
  const Ref value{b.supply({type}).name()};
  query = permuted(b, query, order);
  const bool scale_first = rng.chance(0.2);
  if (scale_first) query = scaled(b, query, type.size(-1));
  Ref scores = b.apply("matmul", {query, permuted(b, key, transposed)});
  if (!scale_first && rng.chance(0.9)) scores = scaled(b, scores, type.size(-1));
  if (rng.chance(0.4)) scores = masked(b, scores);
  const bool upcast = rng.chance(0.15);
  if (upcast) scores = b.apply("to", {scores, DType::kF32});
  Ref weights = b.apply("softmax", {scores, rng.pick({-1, -1, -1, 3, -2})});
  if (upcast) weights = b.apply("to", {weights, type.dtype});
  if (rng.chance(0.15)) weights = b.apply("dropout", {weights, 0.1}, {{"training", false}});
  b.apply("matmul", {weights, permuted(b, value, order)});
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
  // The matrix product is sometimes multiplied with or added to its own activation, like a gate or
  // a residual in a transformer's feed-forward layer.
  const Ref activated{b.cursor()};
  if (b.rng().chance(0.4)) b.apply(b.rng().pick({"mul", "add"}), {activated, product});
}

}  // namespace

void add_block(Builder& b) { b.rng().pick({add_attention, add_convolution, add_linear})(b); }

}  // namespace gradiff
