// The ops that convert between real and complex tensors, and the generation of complex chains of
// ops.
#include "program/build/moves.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

TensorType real_part(const Args& a) { return {to_real(a.x().dtype), a.x().shape}; }

// These ops are drawn only for the feature `complex`, since most programs have no complex tensor.
Op& conversion(Op& op) { return op.with(Trait::kNeverDrawn).with(Trait::kTakesEmpty); }

// A view with another dtype is never written to, because the checker tracks a write by its dtype.
Op& reinterpreting(Op& op) {
  return conversion(op)
      .with(Trait::kView)
      .with(Trait::kStrided)
      .does([](Checker& checker, const Statement& statement, const Args&) {
        for (const Name& result : statement.results) checker.tensor(result).read_only = true;
      });
}

Ref make_complex(Builder& b) {
  const Value x = b.pick({kWideFloats});
  const TensorType type = b.type_of(x);
  switch (b.rng().weighted({2, 2, 1, 2, 1})) {
    case 0:
      return b.apply("view_as_complex", {b.apply("reshape", {x, Shape{-1, 2}})});
    case 1:
      return b.apply("complex", {x, b.supply({type})});
    case 2:
      return b.apply("polar", {b.new_input({type, Range::kPositive}), x});
    case 3:
      return b.apply("mul", {b.new_input({{to_complex(type.dtype), type.shape}}), x});
    default:
      return b.apply("to", {x, to_complex(type.dtype)});
  }
}

void add_complex_ops(Builder& b) {
  make_complex(b);
  const auto takes_complex = [](const Op& op) {
    return op.first && op.first->dtypes.has(DType::kC64) && !op.has(Trait::kInPlace);
  };
  for (int ops = b.rng().pick({1, 2, 3}); ops > 0 && is_complex(b[b.cursor()].dtype); --ops) {
    if (b.rng().chance(0.2)) b.apply("conj", {Ref{b.cursor()}});
    b.attempt([&] { b.emit_any(takes_complex, {Ref{b.cursor()}}); }, 3);
  }
  if (is_complex(b[b.cursor()].dtype) && b.rng().chance(0.7))
    b.apply(b.rng().pick({"view_as_real", "view_as_real", "real", "imag", "abs"}),
            {Ref{b.cursor()}});
}

}  // namespace

void declare_complex_numbers(Table& t) {
  t.group("complex_numbers");
  for (const char* name : {"complex", "polar"}) {
    conversion(t.torch(name).input(kWideFloats).arg("other", like_input()))
        .gives([](const Args& a) {
          require_input_dtype(a, {"other"});
          return TensorType{to_complex(a.x().dtype), broadcast_shape(a, {"x", "other"})};
        });
  }
  for (const char* name : {"real", "imag"})
    reinterpreting(t.torch(name).input(kComplexes)).gives(real_part);
  reinterpreting(t.torch("conj").input(kComplexes));
  reinterpreting(t.add("view_as_real", "torch.view_as_real({x}.resolve_conj())").input(kComplexes))
      .gives([](const Args& a) {
        return TensorType{to_real(a.x().dtype), concat(a.x().shape, {2})};
      });
  reinterpreting(
      t.add("view_as_complex", "torch.view_as_complex({x}.contiguous())").input(kWideFloats, {1}))
      .gives([](const Args& a) {
        require(a.x().size(-1) == 2, "a last dim of size 2");
        return TensorType{to_complex(a.x().dtype), without_last(a.x().shape, 1)};
      });
  t.generate(Slot::kInsteadOfOp, kComplexTensors, 0.35, add_complex_ops);
}

}  // namespace gradiff
