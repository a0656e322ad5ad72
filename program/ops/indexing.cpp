// Declares the ops that read and write through index tensors. Each write has a functional and an
// in-place form.
#include <algorithm>

#include "program/check/checker.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Trait;

// Whether the indices of a write may name an element twice. For an op that overwrites, PyTorch
// leaves undefined which value wins.
enum class Repeats : uint8_t { kAllowed, kUndefined };

int64_t indexed_size(const Args& a) { return a.x().size(a.dim()); }

Value draw_indices(Draw& d, Shape shape, int dim, Repeats repeats) {
  const int64_t bound = indexed_size(d.args());
  if (repeats == Repeats::kAllowed)
    return d.indices(with_size(std::move(shape), dim, d.size()), bound);
  return d.indices(with_size(std::move(shape), dim, d.rng().between(1, bound)), bound, dim);
}

// Draws an index tensor with as many dims as `x`, which is what `gather` and `scatter` take.
Domain index_grid(Repeats repeats) {
  return {Kind::kTensor,
          [=](Draw& d) { return draw_indices(d, d.x().shape, d.args().dim(), repeats); }};
}

Domain index_vector(Repeats repeats) {
  return {Kind::kTensor, [=](Draw& d) { return draw_indices(d, {0}, 0, repeats); }};
}

void check_indices(const Args& a, int distinct_dim, Repeats repeats) {
  require_indices(a, "index", indexed_size(a));
  a.avoid(repeats == Repeats::kUndefined && a.tensor("index").distinct_along != distinct_dim,
          "a write whose indices may repeat");
}

Shape grid_shape(const Args& a, Repeats repeats) {
  check_indices(a, a.dim(), repeats);
  const Tensor& index = a.tensor("index");
  require(index.rank() == a.x().rank(), "an index with as many dims as x");
  for (int dim = 0; dim < index.rank(); ++dim) {
    require(dim == a.dim() || index.size(dim) <= a.x().size(dim),
            "an index no larger than x beside dim");
  }
  return index.shape;
}

Shape rows_shape(const Args& a, Repeats repeats) {
  check_indices(a, 0, repeats);
  require(a.tensor("index").rank() == 1, "an index with 1 dim");
  return with_size(a.x().shape, a.dim(), a.tensor("index").size(0));
}

struct Addressing {
  Domain (*index)(Repeats);
  Shape (*part)(const Args&, Repeats);
};
constexpr Addressing kGrid{index_grid, grid_shape};
constexpr Addressing kRows{index_vector, rows_shape};

void declare_read(Op& op, Addressing by) {
  op.input(kCommonOrComplex, {1})
      .arg("dim", axis())
      .arg("index", by.index(Repeats::kAllowed))
      .weighs(2);
  op.gives([=](const Args& a) { return TensorType{a.x().dtype, by.part(a, Repeats::kAllowed)}; });
}

// Completes an op that writes through indices, such as `x.scatter(dim, index, src)`, with those
// parameters and its type rule. The op works in place if its name ends in an underscore.
Op& declare_write(Op& op, Addressing by, Repeats repeats, DTypes dtypes = kNumbers) {
  if (op.name.ends_with('_')) op.with(kInPlace);
  return op.input(dtypes, {1})
      .arg("dim", axis())
      .arg("index", by.index(repeats))
      .arg("src", shaped([=](Draw& d) { return by.part(d.args(), repeats); }))
      .gives([=](const Args& a) {
        require_input_dtype(a, {"src"});
        require_shape(a, "src", by.part(a, repeats));
        return a.x().type();
      });
}

void declare_indexed_writes(Table& t, const std::string& suffix) {
  const bool in_place = !suffix.empty();
  const auto cast = [&](Cast functional) { return in_place ? kKeep : functional; };
  declare_write(t.method("scatter" + suffix), kGrid, Repeats::kUndefined);
  declare_write(t.method("scatter_add" + suffix), kGrid, Repeats::kAllowed)
      .autocast(kKeep, cast(kWidest));
  declare_write(t.method("scatter_reduce" + suffix), kGrid, Repeats::kAllowed, kFloats)
      .arg("reduce", one_of({"sum", "prod", "mean", "amax", "amin"}))
      .flag("include_self", true)
      .with(kOnceDifferentiable);
  declare_write(t.method("index_add" + suffix), kRows, Repeats::kAllowed)
      .option("alpha", 1, numbers({2, 3}));
  declare_write(t.method("index_copy" + suffix), kRows, Repeats::kUndefined)
      .autocast(cast(kWidest), kKeep);

  Op& fill = t.method("index_fill" + suffix)
                 .input(kNumbers, {1})
                 .arg("dim", axis())
                 .arg("index", index_vector(Repeats::kAllowed))
                 .arg("value", numbers({0, 1, 2}))
                 .gives([](const Args& a) {
                   rows_shape(a, Repeats::kAllowed);
                   return a.x().type();
                 });
  Op& masked = t.method("masked_fill" + suffix)
                   .input(kNumbers)
                   .arg("mask", mask())
                   .arg("value", numbers({0, 1, 0.5, -1e4}))
                   .weighs(2)
                   .gives([](const Args& a) {
                     require_dtype(a, "mask", kBools);
                     require_broadcasts_to(a, "mask", a.x().shape);
                     a.avoid(!is_float(a.x().dtype) && !a["value"].value.is<int64_t>(),
                             "a real in integers");
                     return a.x().type();
                   });
  if (!in_place) return;
  fill.with(kInPlace);
  masked.with(kInPlace);
}

void declare_other_writes(Table& t) {
  t.add("scatter_fill", "{x}.scatter({dim}, {index}, {value})")
      .input(kNumbers, {1})
      .arg("dim", axis())
      .arg("index", index_grid(Repeats::kAllowed))
      .arg("value", numbers({0, 1, 2}))
      .weighs(0.5)
      .gives([](const Args& a) {
        grid_shape(a, Repeats::kAllowed);
        return a.x().type();
      });
  const auto rows = [](const Args& a) {
    return with_size(a.x().shape, 0, a.tensor("index").size(0));
  };
  t.add("index_put", "{x}.index_put([{index}], {values}, accumulate=True)")
      .input(kCommonOrComplex, {1})
      .arg("index", {Kind::kTensor, [](Draw& d) { return d.indices({d.size()}, d.x().size(0)); }})
      .arg("values", shaped([=](Draw& d) { return d.broadcastable(rows(d.args())); }))
      .autocast(kKeep, kWidest)
      .gives([=](const Args& a) {
        require_indices(a, "index", a.x().size(0));
        require(a.tensor("index").rank() == 1, "an index with 1 dim");
        require_input_dtype(a, {"values"});
        require_broadcasts_to(a, "values", rows(a));
        return a.x().type();
      });
}

// Declares the op that turns computed integers into valid indices, so that a kernel can compute an
// index and use it at once.
void declare_computed_index(Table& t) {
  t.add("to_index")
      .input(kIntegers | kBools)
      .arg("high", {Kind::kInteger})
      .flag("clamps")
      .with(kNeverDrawn)
      .gives([](const Args& a) {
        require(a.integer("high") > 0, "high to be positive");
        return TensorType{DType::kI64, a.x().shape};
      })
      .does([](Checker& checker, const Statement& statement, const Args& a) {
        for (const Name& result : statement.results)
          checker.tensor(result).index_bound = a.integer("high");
      })
      .spelled([](const Spelling& s) {
        return s.fill(s.flag("clamps") ? "{x}.long().clamp(0, {high} - 1)" : "{x}.long() % {high}");
      });
}

void declare_lookups(Table& t) {
  t.add("embedding", "F.embedding({index}, {x}{...})")
      .input(kFloats, {2, 2})
      .arg("index", {Kind::kTensor,
                     [](Draw& d) {
                       return d.indices(d.shape({1, 2}), d.x().size(0));
                     }})
      .option("padding_idx", kNone, integers(-1, 0))
      .flag("scale_grad_by_freq")
      .weighs(2)
      .gives([](const Args& a) {
        require_indices(a, "index", a.x().size(0));
        return TensorType{a.x().dtype, concat(a.tensor("index").shape, {a.x().size(1)})};
      });
  t.torch("take")
      .input(kCommonOrComplex)
      .arg("index", {Kind::kTensor,
                     [](Draw& d) {
                       return d.indices(d.shape({0, 2}), d.x().numel());
                     }})
      .weighs(0.5)
      .gives([](const Args& a) {
        require_indices(a, "index", a.x().numel());
        return TensorType{a.x().dtype, a.tensor("index").shape};
      });
  Op& subscript = t.add("index").spelled([](const Spelling& s) {
    return s.subscript(s.fill(s.flag("from_end") ? "-1 - {index}" : "{index}"));
  });
  declare_read(subscript, kRows);
  subscript.flag("from_end").with(kStrided);
}

}  // namespace

void declare_indexing(Table& t) {
  t.group("indexing");
  declare_read(t.torch("gather"), kGrid);
  declare_read(t.torch("index_select"), kRows);
  declare_lookups(t);
  declare_indexed_writes(t, "");
  declare_other_writes(t);
  declare_computed_index(t);

  t.group("indexed_write");
  declare_indexed_writes(t, "_");
  declare_write(t.add("index_assign").with(kInPlace), kRows, Repeats::kUndefined)
      .spelled([](const Spelling& s) { return s.subscript(s["index"]) + " = " + s["src"]; });
}

}  // namespace gradiff
