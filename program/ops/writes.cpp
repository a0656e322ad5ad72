// Declares the in-place ops. They have no result, and later uses of the operand and of its views
// see the write.
#include "program/build/moves.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Range;
using enum Trait;

Op& write(Op& op, DTypes dtypes, Ranks ranks = {}) {
  return op.input(dtypes, ranks).with(kInPlace);
}

// Requires that the op's result can be stored in `x`: it must have the shape of `x` and no higher
// category of dtype.
TensorType fits(const Args& a) {
  require_broadcasts_to(a, "other", a.x().shape);
  require(is_float(a.x().dtype) || !is_float(result_type(a, {"x", "other"})),
          "no real operand for an integer x");
  return a.x().type();
}

// Completes an op that assigns to a region of `x`, as in `x[2:5] = other`. `other` is a number or a
// tensor that broadcasts to the region's shape, which `part` computes.
void assigning(Op& op, Shape (*part)(const Args&)) {
  op.arg("other", {Kind::kOperand,
                   [=](Draw& d) {
                     if (d.rng().chance(0.3)) return Value(d.rng().pick({0, 1, 2}));
                     return d.supply({{d.x().dtype, d.broadcastable(part(d.args()))}});
                   }})
      .with(kSavesNothing)
      .gives([=](const Args& a) {
        require_broadcasts_to(a, "other", part(a));
        return a.x().type();
      });
}

}  // namespace

void declare_writes(Table& t) {
  t.generate(Slot::kInsteadOfOp, kWrite, 0.35, add_write);
  t.generate(Slot::kAfterCall, kWrite, 0.3, add_write);

  t.group("write");
  write(t.method("add_"), kNumbers)
      .arg("other", operand())
      .option("alpha", 1, numbers({2, -1}))
      .with(kSavesNothing)
      .weighs(4)
      .gives(fits);
  write(t.method("sub_"), kFloats).arg("other", broadcasting()).with(kSavesNothing).gives(fits);
  write(t.method("mul_"), kNumbers).arg("other", operand()).weighs(4).gives(fits);
  write(t.method("div_"), kFloats).arg("other", operand(kPositive)).gives(fits);
  write(t.method("copy_"), kFloats)
      .arg("other", promoting())
      .with(kSavesNothing)
      .weighs(3)
      .gives(fits);
  write(t.method("lerp_"), kFloats)
      .arg("other", like_input())
      .arg("weight", numbers({0.1, 0.5, 0.9}))
      .gives([](const Args& a) {
        require_input_dtype(a, {"other"});
        return fits(a);
      });
  write(t.method("clamp_"), kFloats)
      .arg("min", numbers({-1.0, 0.0}))
      .arg("max", numbers({0.5, 1.0}));
  write(t.method("fill_"), kCommonDTypes)
      .arg("value", numbers({0, 1, 3}))
      .with(kZeroGradient)
      .weighs(0.5);
  write(t.method("zero_"), kCommonDTypes).with(kZeroGradient).weighs(0.5);
  write(t.method("relu_"), kFloats).weighs(2);
  for (const char* name : {"neg_", "abs_", "sigmoid_", "tanh_", "sin_", "exp_"}) {
    write(t.method(name), kFloats).weighs(0.5);
  }
  write(t.method("tril_"), kNumbers, {2}).option("diagonal", 0, integers(-1, 1)).weighs(0.3);

  assigning(
      slicing(write(t.add("assign"), kCommonDTypes, {1})).weighs(4).spelled([](const Spelling& s) {
        return s.subscript(s.range()) + " = " + s["other"];
      }),
      sliced_shape);
  assigning(
      write(t.add("assign_at"), kCommonDTypes, {1})
          .arg("dim", axis())
          .arg("index", position())
          .weighs(2)
          .spelled([](const Spelling& s) { return s.subscript(s["index"]) + " = " + s["other"]; }),
      selected_shape);
}

}  // namespace gradiff
