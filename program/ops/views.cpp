// Declares the ops whose result shares memory with their operand, or may do so.
#include <algorithm>
#include <numeric>

#include "program/check/checker.h"
#include "program/language/table.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using enum Trait;

Op& view(Op& op, Ranks ranks = {}) { return op.input(kAllDTypes, ranks).with(kView); }
Op& strided_view(Op& op, Ranks ranks) { return view(op, ranks).with(kStrided); }

auto reshaping(std::function<Shape(const Args&)> rule) {
  return [rule = std::move(rule)](const Args& a) { return TensorType{a.x().dtype, rule(a)}; };
}

// Draws a new shape for the first operand, by merging two neighbouring dims or splitting one.
Shape draw_reshaped(Draw& d) {
  Rng& rng = d.rng();
  Shape shape = d.x().shape;
  if (shape.empty() || rng.chance(0.15)) return {-1};
  const auto dim = shape.begin() + rng.between(0, std::ssize(shape) - 1);
  if (dim + 1 != shape.end() && rng.chance(0.5)) {
    *dim *= dim[1];
    shape.erase(dim + 1);
  } else {
    const int64_t factor = std::gcd(*dim, rng.pick<int64_t>({2, 3, 4}));
    *dim /= factor;
    shape.insert(dim + rng.between(0, 1), factor);
  }
  if (rng.chance(0.3)) shape[rng.below(shape.size())] = -1;
  return shape;
}

Shape reshaped(const Args& a) {
  Shape shape = a.integers("shape");
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    require(element_count(shape) > 0, "positive sizes beside -1");
    *open = a.x().numel() / element_count(shape);
  }
  require(element_count(shape) == a.x().numel(), "a shape with as many elements as x has");
  return shape;
}

Shape permuted(const Args& a) {
  require(std::ssize(a.integers("dims")) == a.x().rank(), "each dim of x once");
  return map_to_vector(a.dims("dims"), [&](int dim) { return a.x().size(dim); });
}

Shape swapped(const TensorType& type, int first, int second) {
  return with_size(with_size(type.shape, first, type.size(second)), second, type.size(first));
}

Types pieces(const Args& a, int64_t length) {
  constexpr int64_t kMostPieces = 64;
  const int64_t size = a.x().size(a.dim());
  require(length > 0 && size > length && size <= length * kMostPieces, "from 2 to 64 pieces");
  a.avoid(size > 4 * length, "many pieces");
  Types types;
  for (int64_t left = size; left > 0; left -= length) {
    types.push_back({a.x().dtype, with_size(a.x().shape, a.dim(), std::min(left, length))});
  }
  return types;
}

void declare_reshapes(Table& t) {
  view(t.method("view"))
      .arg("shape", integer_list(draw_reshaped))
      .weighs(2)
      .gives(reshaping([](const Args& a) {
        a.avoid(!a.x().contiguous, "a view that the strides may not allow");
        return reshaped(a);
      }));
  t.method("reshape")
      .input(kCommonOrComplex)
      .arg("shape", integer_list(draw_reshaped))
      .with(kMaybeView)
      .with(kSavesNothing)
      .weighs(3)
      .gives(reshaping(reshaped));
  t.method("flatten")
      .input(kCommonOrComplex, {1})
      .option("start_dim", 0, axis())
      .option("end_dim", -1, axis())
      .with(kMaybeView)
      .with(kSavesNothing)
      .with(kTakesEmpty)
      .gives(reshaping([](const Args& a) {
        const Shape& shape = a.x().shape;
        const auto first = shape.begin() + a.dim("start_dim");
        const auto end = shape.begin() + a.dim("end_dim") + 1;
        require(first < end, "start_dim at or before end_dim");
        return concat(concat({shape.begin(), first}, {element_count({first, end})}),
                      {end, shape.end()});
      }));
  view(t.method("unsqueeze"), {0, 5})
      .arg("dim", integer([](Draw& d) { return d.axis(d.x().rank() + 1); }))
      .with(kTakesEmpty)
      .gives(reshaping([](const Args& a) {
        Shape shape = a.x().shape;
        shape.insert(shape.begin() + wrap_dim(a.integer("dim"), a.x().rank() + 1), 1);
        return shape;
      }));
  view(t.method("squeeze")).option("dim", kNone, axes()).gives(reshaping([](const Args& a) {
    const auto ones = filter(a.dims(), [&](int dim) { return a.x().size(dim) == 1; });
    return reduced(a.x().shape, ones, false);
  }));
  t.method("contiguous")
      .input(kCommonOrComplex)
      .with(kMaybeView)
      .with(kContiguous)
      .with(kSavesNothing)
      .with(kTakesEmpty);
  for (const int rank : {4, 5}) {
    const std::string format = rank == 4 ? "channels_last" : "channels_last_3d";
    t.add(format, "{x}.contiguous(memory_format=torch." + format + ")")
        .input(kCommonOrComplex, {rank, rank})
        .with(kMaybeView)
        .with(kStrided)
        .with(kSavesNothing)
        .weighs(0.5);
  }
}

void declare_permutations(Table& t) {
  strided_view(t.method("t"), {2, 2}).with(kTakesEmpty).gives(reshaping([](const Args& a) {
    return swapped(a.x(), 0, 1);
  }));
  strided_view(t.add("mT", "{x}.mT"), {2}).gives(reshaping([](const Args& a) {
    return swapped(a.x(), -2, -1);
  }));
  strided_view(t.method("transpose"), {2})
      .arg("dim0", axis())
      .arg("dim1", axis())
      .with(kTakesEmpty)
      .weighs(3)
      .gives(reshaping([](const Args& a) { return swapped(a.x(), a.dim("dim0"), a.dim("dim1")); }));
  strided_view(t.method("permute"), {2})
      .arg("dims", integer_list([](Draw& d) {
             Shape dims(d.x().rank());
             std::iota(dims.begin(), dims.end(), 0);
             d.rng().shuffle(dims);
             return dims;
           }))
      .weighs(2)
      .gives(reshaping(permuted));
  strided_view(t.method("movedim"), {2})
      .arg("source", axis())
      .arg("destination", axis())
      .weighs(0.5)
      .gives(reshaping([](const Args& a) {
        Shape shape = reduced(a.x().shape, {a.dim("source")}, false);
        shape.insert(shape.begin() + a.dim("destination"), a.x().size(a.dim("source")));
        return shape;
      }));
  strided_view(t.method("expand"), {0, 4})
      .arg("shape", integer_list([](Draw& d) {
             Shape shape = d.x().shape;
             for (int64_t& size : shape) size = size == 1 ? d.size() : size;
             return shape != d.x().shape ? shape : concat({d.rng().between(1, 3)}, shape);
           }))
      .with(kOverlapping)
      .weighs(1.5)
      .gives(reshaping([](const Args& a) {
        require_broadcasts_to(a, "x", a.integers("shape"));
        return a.integers("shape");
      }));
}

void declare_parts(Table& t) {
  slicing(strided_view(t.add("slice"), {1}))
      .with(kTakesEmpty)
      .weighs(4)
      .gives(reshaping(sliced_shape))
      .spelled([](const Spelling& s) { return s.subscript(s.range()); });
  strided_view(t.add("select"), {1})
      .arg("dim", axis())
      .arg("index", position())
      .weighs(2)
      .gives(reshaping(selected_shape))
      .spelled([](const Spelling& s) { return s.subscript(s["index"]); });
  strided_view(t.method("narrow"), {1})
      .arg("dim", axis())
      .arg("start", integers(0, 2))
      .arg("length",
           integer([](Draw& d) { return d.rng().between(1, d.x().size(d.args().dim())); }))
      .gives(reshaping([](const Args& a) {
        require(a.integer("start") >= 0 &&
                    a.integer("start") + a.integer("length") <= a.x().size(a.dim()),
                "a range within x");
        return with_size(a.x().shape, a.dim(), a.integer("length"));
      }));
  along_diagonal(strided_view(t.method("diagonal"), {2})).gives(reshaping(diagonal_shape));
  strided_view(t.method("unfold"), {1, 4})
      .arg("dim", axis())
      .arg("size", integers(1, 3))
      .arg("step", integers(1, 4))
      .gives(reshaping([](const Args& a) {
        const int64_t slack = a.x().size(a.dim()) - a.integer("size");
        require(slack >= 0 && a.integer("step") > 0, "a window that fits and a positive step");
        return concat(with_size(a.x().shape, a.dim(), slack / a.integer("step") + 1),
                      {a.integer("size")});
      }))
      .does([](Checker& checker, const Statement& statement, const Args& a) {
        for (const Name& result : statement.results) {
          checker.tensor(result).overlapping |= a.integer("step") < a.integer("size");
        }
      });
  strided_view(t.method("chunk"), {1})
      .arg("chunks", integers(2, 3))
      .option("dim", 0, axis())
      .gives_many([](const Args& a) {
        const int64_t chunks = a.integer("chunks");
        require(chunks > 0, "a positive number of chunks");
        return pieces(a, (a.x().size(a.dim()) + chunks - 1) / chunks);
      });
  strided_view(t.method("split"), {1})
      .arg("split_size", integer([](Draw& d) { return d.size(); }))
      .option("dim", 0, axis())
      .gives_many([](const Args& a) { return pieces(a, a.integer("split_size")); });
  strided_view(t.method("unbind"), {1}).option("dim", 0, axis()).gives_many([](const Args& a) {
    return Types(pieces(a, 1).size(), {a.x().dtype, reduced(a.x().shape, {a.dim()}, false)});
  });
}

}  // namespace

void declare_views(Table& t) {
  t.group("views");
  declare_reshapes(t);
  declare_permutations(t);
  declare_parts(t);
}

}  // namespace gradiff
