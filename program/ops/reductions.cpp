// Declares the reductions, the scans and the order statistics.
#include <limits>

#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Trait;

Shape reduced_shape(const Args& a) { return reduced(a.x().shape, a.dims(), a.flag("keepdim")); }

TensorType same_dtype(const Args& a) { return {a.x().dtype, reduced_shape(a)}; }

// Returns the reduction's `dtype` argument, or `otherwise` if it has none. A generated program
// never reduces floats to an integer dtype, because that cast is undefined for large values.
DType requested(const Args& a, DType otherwise) {
  const DType dtype = a.dtype_or("dtype", otherwise);
  a.avoid(is_float(a.x().dtype) && !is_float(dtype), "an unbounded cast to integers");
  a.avoid(is_complex(a.x().dtype) && !is_complex(dtype), "losing the imaginary part");
  return dtype;
}

TensorType summed(const Args& a) {
  return {requested(a, accumulated(a.x().dtype)), reduced_shape(a)};
}

Types with_indices(TensorType values) { return {values, {DType::kI64, values.shape}}; }

// A generated program avoids ties, because it is undefined which of several equal elements is
// chosen and gets the gradient.
void avoid_ties(const Args& a) {
  a.avoid(a.x().requires_grad() && !a.x().tie_free, "a gradient that depends on the order of ties");
}

Op& over_dims(Op& op, DTypes dtypes) {
  return op.input(dtypes).option("dim", kNone, axes()).flag("keepdim");
}

Op& over_dim(Op& op, DTypes dtypes) { return op.input(dtypes).arg("dim", axis()).flag("keepdim"); }

Op& with_dtype(Op& op, DTypes choices = kFloats | DTypes{DType::kI32, DType::kI64}) {
  return op.option("dtype", kNone, dtypes(choices));
}

// Returns the Python for a reduction. If it has `keepdim` but no `dim`, this adds `dim=None`,
// because PyTorch's overloads without `dim` reject `keepdim`.
std::string spell_with_dim(const Spelling& s) {
  const std::string dim = s.value("dim").is_none() && s.flag("keepdim") ? ", dim=None" : "";
  return s.fill("torch." + s.statement().op->name + "({x}" + dim + "{...})");
}

void declare_sums(Table& t) {
  with_dtype(over_dims(t.add("sum"), kCommonOrComplex))
      .autocast(kKeep, kFloat32)
      .with(kSavesNothing)
      .with(kTakesEmpty)
      .weighs(6)
      .gives(summed)
      .spelled(spell_with_dim);
  with_dtype(over_dims(t.add("mean"), kFloats | kComplexes), kFloats)
      .with(kSavesNothing)
      .weighs(4)
      .gives(summed)
      .spelled(spell_with_dim);
  with_dtype(over_dims(t.torch("nansum"), kFloats), kFloats).weighs(0.5).gives(summed);
  over_dims(t.torch("nanmean"), kFloats).weighs(0.5).gives(same_dtype);
  over_dim(t.torch("prod"), kCommonDTypes).autocast(kFloat32, kFloat32).gives([](const Args& a) {
    return TensorType{accumulated(a.x().dtype), reduced_shape(a)};
  });
  t.torch("logsumexp")
      .input(kFloats)
      .arg("dim", axes())
      .flag("keepdim")
      .autocast(kKeep, kFloat32)
      .gives(same_dtype);
  t.add("vector_norm", "torch.linalg.vector_norm")
      .input(kFloats)
      .option("ord", 2, numbers({1, 3, 0.5, -1, std::numeric_limits<double>::infinity()}))
      .option("dim", kNone, axes())
      .flag("keepdim")
      .autocast(kKeep, kFloat32)
      .gives(same_dtype);
  t.torch("count_nonzero")
      .input(kCommonDTypes)
      .option("dim", kNone, axes())
      .weighs(0.3)
      .gives([](const Args& a) {
        return TensorType{DType::kI64, reduced(a.x().shape, a.dims(), false)};
      });
  for (const char* name : {"all", "any"}) {
    over_dim(t.torch(name), kCommonDTypes).weighs(0.3).gives([](const Args& a) {
      return TensorType{a.x().dtype == DType::kU8 ? DType::kU8 : DType::kBool, reduced_shape(a)};
    });
  }
}

void declare_statistics(Table& t) {
  for (const std::string name : {"var", "std", "var_mean", "std_mean"}) {
    over_dims(t.torch(name), kFloats)
        .option("correction", 1, numbers({0, 0, 2}))
        .gives_many([count = name.ends_with("_mean") ? 2 : 1](const Args& a) {
          const TensorType result = same_dtype(a);
          a.avoid(static_cast<double>(a.x().numel()) <=
                      static_cast<double>(result.numel()) * std::max(a.number("correction"), 1.0),
                  "too few samples");
          return Types(count, result);
        });
  }
}

void declare_extrema(Table& t) {
  for (const std::string name : {"amax", "amin"}) {
    t.torch(name)
        .input(kCommonDTypes)
        .arg("dim", axes())
        .flag("keepdim")
        .weighs(1.5)
        .gives(same_dtype);
  }
  for (const std::string name : {"max", "min"}) {
    t.torch(name).input(kCommonDTypes).weighs(0.5).gives([](const Args& a) {
      return TensorType{a.x().dtype, {}};
    });
    over_dim(t.add(name + "_along", "torch." + name), kCommonDTypes).gives_many([](const Args& a) {
      return with_indices(same_dtype(a));
    });
    t.torch("arg" + name)
        .input(kNumbers)
        .option("dim", kNone, axis())
        .flag("keepdim")
        .gives([](const Args& a) {
          return TensorType{DType::kI64, reduced_shape(a)};
        });
  }
}

void declare_scans(Table& t) {
  t.group("scan");
  for (const char* name : {"cumsum", "cumprod"}) {
    with_dtype(t.torch(name).input(kCommonDTypes).arg("dim", axis()))
        .autocast(kKeep, kFloat32)
        .weighs(2)
        .gives([](const Args& a) {
          a.dim();
          return TensorType{requested(a, accumulated(a.x().dtype)), a.x().shape};
        });
  }
  t.torch("logcumsumexp").input(kFloats).arg("dim", axis()).gives(along_dim);
  for (const char* name : {"cummax", "cummin"}) {
    t.add(name, "torch." + std::string(name) + "({x}, {dim}).values")
        .input(kNumbers)
        .arg("dim", axis())
        .gives(along_dim);
  }
  t.torch("diff")
      .input(kNumbers, {1})
      .option("n", 1, integers(1, 2))
      .option("dim", -1, axis())
      .gives([](const Args& a) {
        const int64_t size = a.x().size(a.dim()) - a.integer("n");
        require(size > 0, "more than n elements along dim");
        return TensorType{a.x().dtype, with_size(a.x().shape, a.dim(), size)};
      });
}

void declare_order(Table& t) {
  t.group("order");
  const Domain rank_along_dim =
      integer([](Draw& d) { return d.rng().between(1, d.x().size(d.args().dim())); });
  const auto require_rank = [](const Args& a) {
    require(a.integer("k") >= 1 && a.integer("k") <= a.x().size(a.dim()),
            "k from 1 to the size along dim");
    avoid_ties(a);
  };
  t.add("sort", "torch.sort({x}, stable=True{...})")
      .input(kNumbers)
      .option("dim", -1, axis())
      .flag("descending")
      .with(kStrided)
      .gives_many([](const Args& a) { return with_indices(along_dim(a)); });
  t.add("topk", "torch.topk({x}, {k}, {dim}{...}).values")
      .input(kNumbers)
      .arg("dim", axis())
      .arg("k", rank_along_dim)
      .flag("largest", true)
      .gives([=](const Args& a) {
        require_rank(a);
        return TensorType{a.x().dtype, with_size(a.x().shape, a.dim(), a.integer("k"))};
      });
  t.add("kthvalue", "torch.kthvalue({x}, {k}, {dim}{...}).values")
      .input(kNumbers)
      .arg("dim", axis())
      .arg("k", rank_along_dim)
      .flag("keepdim")
      .gives([=](const Args& a) {
        require_rank(a);
        return same_dtype(a);
      });
  over_dim(t.add("median", "torch.median({x}, {dim}{...}).values"), kNumbers)
      .gives([](const Args& a) {
        avoid_ties(a);
        return same_dtype(a);
      });
}

}  // namespace

void declare_reductions(Table& t) {
  t.group("reduction");
  declare_sums(t);
  declare_statistics(t);
  declare_extrema(t);
  declare_scans(t);
  declare_order(t);
}

}  // namespace gradiff
