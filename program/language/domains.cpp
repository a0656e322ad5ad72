#include "program/language/domains.h"

#include <algorithm>
#include <numeric>

namespace gradiff {
namespace {

// The numbers 0 and 1 are drawn often, because compilers have special cases for them.
Value draw_scalar(Draw& draw, Range range) {
  Rng& rng = draw.rng();
  const bool integral = rng.chance(is_float(draw.x().dtype) ? 0.4 : 0.8);
  if (range != Range::kAny) {
    return integral ? Value(rng.pick({1, 1, 2, 3, 7})) : Value(rng.pick({1.0, 0.5, 0.7, 2.5}));
  }
  if (integral) return rng.pick({0, 0, 1, 1, -1, 2, 2, 3, -3});
  return rng.pick({0.0, -0.0, 1.0, 1.0, -1.0, 0.5, 0.1, 0.3, -1.5, 2.0, 1e-3});
}

Value draw_promoting(Draw& draw, Range range) {
  const DType dtype = draw.beside(draw.x().dtype);
  return draw.supply({{dtype, draw.broadcastable(draw.x().shape)}, range});
}

}  // namespace

int64_t Draw::axis(int rank) {
  if (rng().chance(0.3)) return -1;
  const int64_t dim = rng().between(0, rank - 1);
  return rank > 0 && rng().chance(0.2) ? dim - rank : dim;
}

Shape Draw::broadcastable(Shape shape) {
  if (rng().chance(0.6)) return shape;
  shape.erase(shape.begin(), shape.begin() + rng().between(0, std::ssize(shape)));
  for (int64_t& size : shape) {
    if (rng().chance(0.3)) size = 1;
  }
  return shape;
}

Value Draw::indices(Shape shape, int64_t bound, std::optional<int> distinct_along) {
  require(bound > 0, "something to index");
  return supply({.type = {DType::kI64, std::move(shape)},
                 .index_bound = bound,
                 .distinct_along = distinct_along});
}

Domain numbers(std::vector<Value> choices) {
  return {Kind::kNumber, [all = std::move(choices)](Draw& draw) { return draw.rng().pick(all); }};
}

Domain integers(int64_t low, int64_t high) {
  return integer([=](Draw& draw) { return draw.rng().between(low, high); });
}

Domain integer(const std::function<int64_t(Draw&)>& draw) { return {Kind::kInteger, draw}; }

Domain integer_tuple(int count, int64_t low, int64_t high) {
  return {Kind::kIntegers, [=](Draw& draw) -> Value {
            if (count == 1 || draw.rng().chance(0.5)) return draw.rng().between(low, high);
            Shape values(count);
            for (int64_t& value : values) value = draw.rng().between(low, high);
            return values;
          }};
}

Domain integer_list(const ShapeDraw& draw) { return {Kind::kIntegers, draw}; }

Domain one_of(std::vector<std::string> words) {
  const auto draw_word = [words](Draw& draw) { return Value(Word{draw.rng().pick(words)}); };
  return {Kind::kWord, draw_word, std::move(words)};
}

Domain dtypes(DTypes choices) {
  return {Kind::kDType, [all = choices.list()](Draw& draw) { return Value(draw.rng().pick(all)); }};
}

Domain axis() {
  return integer([](Draw& draw) { return draw.axis(draw.x().rank()); });
}

Domain axes() {
  return {Kind::kIntegers, [](Draw& draw) -> Value {
            const int rank = draw.x().rank();
            if (rank < 2 || draw.rng().chance(0.6)) return draw.axis(rank);
            Shape dims(rank);
            std::iota(dims.begin(), dims.end(), 0);
            draw.rng().shuffle(dims);
            dims.resize(draw.rng().between(2, rank));
            return dims;
          }};
}

Domain position() {
  return integer([](Draw& draw) {
    const int64_t size = draw.x().size(draw.args().dim());
    return draw.rng().between(-size, size - 1);
  });
}

Domain shaped(const ShapeDraw& shape, Range range) {
  return {Kind::kTensor, [=](Draw& draw) {
            return draw.supply({{draw.x().dtype, shape(draw)}, range});
          }};
}

Domain like_input(Range range) { return shaped(input_shape, range); }

Domain broadcasting(Range range) {
  return shaped([](Draw& draw) { return draw.broadcastable(draw.x().shape); }, range);
}

Domain constant(const ShapeDraw& shape, Range range) {
  return {Kind::kTensor, [=](Draw& draw) {
            return draw.supply(
                {.type = {draw.x().dtype, shape(draw)}, .range = range, .differentiable = false});
          }};
}

Domain weights(const ShapeDraw& shape, int summed_dim) {
  return {Kind::kTensor, [=](Draw& draw) {
            return draw.supply(
                {.type = {draw.x().dtype, shape(draw)}, .fan_in = draw.x().size(summed_dim)});
          }};
}

Domain mask() {
  return {Kind::kTensor, [](Draw& draw) {
            return draw.supply({{DType::kBool, draw.broadcastable(draw.x().shape)}});
          }};
}

Domain operand(Range range) {
  return {Kind::kOperand, [=](Draw& draw) {
            return draw.rng().chance(0.3) ? draw_scalar(draw, range) : draw_promoting(draw, range);
          }};
}

Domain promoting(Range range) {
  return {Kind::kTensor, [=](Draw& draw) { return draw_promoting(draw, range); }};
}

Op& slicing(Op& op) {
  const auto bound = [](Draw& draw) {
    return draw.rng().chance(0.2) ? kNone : position().draw(draw);
  };
  return op.arg("dim", axis())
      .arg("start", {Kind::kBound, bound})
      .arg("end", {Kind::kBound, bound})
      .arg("step", integer([](Draw& draw) {
             return draw.rng().pick({1, 1, 1, 2, 3});
           }));
}

Op& along_diagonal(Op& op) {
  return op.arg("offset", integers(-1, 1)).arg("dim1", axis()).arg("dim2", axis());
}

Shape input_shape(Draw& draw) { return draw.x().shape; }

Shape channel_shape(Draw& draw) { return {draw.x().size(1)}; }

}  // namespace gradiff
