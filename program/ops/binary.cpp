// Declares the pointwise ops of several operands, which broadcast and promote their operands'
// dtypes.
#include <array>

#include "program/language/table.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Range;
using enum Trait;

TensorType both(const Args& a) { return promoted(a, {"x", "other"}); }

TensorType numeric(const Args& a) {
  TensorType result = both(a);
  require(result.dtype != DType::kBool, "operands that are not all bool");
  return result;
}

TensorType both_floated(const Args& a) { return {to_float(both(a).dtype), both(a).shape}; }

TensorType compared(const Args& a) { return {DType::kBool, both(a).shape}; }

TensorType scaled_sum(const Args& a) {
  TensorType result = numeric(a);
  require(is_differentiable(result.dtype) || a["alpha"].value.is<int64_t>(),
          "an integer alpha for integers");
  return result;
}

TensorType difference(const Args& a) {
  require_dtype(a, "other", kNumbers | kComplexes);
  return scaled_sum(a);
}

// The type rule of a division that can give integers. Integer division by zero raises an error, so
// a generated program never divides integers by a tensor, which might hold a zero.
TensorType divided(const Args& a) {
  TensorType result = numeric(a);
  a.avoid(!is_float(result.dtype) && a.is_tensor("other"), "an integer divisor that may be zero");
  return result;
}

// Spells an op with Python's operator, such as `+`, as long as the op's options hold their
// defaults.
auto infix(std::string symbol) {
  return [symbol = std::move(symbol)](const Spelling& s) {
    const std::string options = s.fill("{...}");
    if (options.empty()) return s.fill("{x} " + symbol + " {other}");
    return s.fill("torch." + s.statement().op->name + "({x}, {other}{...})");
  };
}

Op& arithmetic(Table& t, const std::string& name, const std::string& symbol, DTypes dtypes,
               Range other = kAny) {
  return t.add(name)
      .input(dtypes)
      .arg("other", operand(other))
      .spelled(infix(symbol))
      .with(kTakesEmpty);
}

void declare_arithmetic(Table& t) {
  t.group("arithmetic");
  const Domain alphas = numbers({2, -1, 0, 0.5});
  arithmetic(t, "add", "+", kCommonOrComplex)
      .option("alpha", 1, alphas)
      .with(kSavesNothing)
      .weighs(8)
      .gives(scaled_sum);
  arithmetic(t, "sub", "-", kNumbers | kComplexes)
      .option("alpha", 1, alphas)
      .with(kSavesNothing)
      .weighs(4)
      .gives(difference);
  arithmetic(t, "mul", "*", kCommonOrComplex).weighs(10).gives(both);
  arithmetic(t, "div", "/", kCommonOrComplex, kPositive).weighs(4).gives(both_floated);
  arithmetic(t, "remainder", "%", kNumbers, kPositive).weighs(0.5).gives(divided);
  t.torch("fmod").input(kNumbers).arg("other", operand(kPositive)).weighs(0.5).gives(divided);
  t.add("div_rounded", "torch.div({x}, {other}, rounding_mode={rounding_mode})")
      .input(kNumbers)
      .arg("other", operand(kPositive))
      .arg("rounding_mode", one_of({"floor", "trunc"}))
      .with(kZeroGradient)
      .weighs(0.5)
      .gives(divided);
  t.torch("rsub")
      .input(kNumbers)
      .arg("other", operand())
      .option("alpha", 1, alphas)
      .gives(difference);
  t.add("pow", "{x} ** {other}")
      .input(kFloats, {}, kPositive)
      .arg("other", operand())
      .autocast(kKeep, kFloat32)
      .gives(both);
  t.add("power", "{x} ** {other}")
      .input(kNumbers)
      .arg("other", integers(0, 4))
      .autocast(kKeep, kFloat32)
      .gives(both);
  for (const char* name : {"maximum", "minimum", "fmax", "fmin"}) {
    t.torch(name).input(kCommonDTypes).arg("other", promoting()).gives(both);
  }
  t.torch("atan2")
      .input(kFloats)
      .arg("other", promoting())
      .autocast(kKeep, kWidest)
      .weighs(0.5)
      .gives(both);
  for (const char* name : {"hypot", "logaddexp", "logaddexp2"}) {
    t.torch(name).input(kFloats).arg("other", broadcasting()).weighs(0.5).gives(both);
  }
  // The sign argument of `copysign` is always drawn as a constant. A computed tensor could hold a
  // NaN, whose sign is undefined.
  t.torch("copysign")
      .input(kFloats)
      .arg("other", numbers({-1.0, 1.0, -0.0, 0.0}))
      .weighs(0.3)
      .gives(both);
  t.torch("xlogy").input(kFloats).arg("other", operand(kPositive)).weighs(0.5).gives(both);
}

void declare_ternary(Table& t) {
  const auto three = [](const Args& a) { return promoted(a, {"x", "tensor1", "tensor2"}); };
  for (const auto& [name, range] : {std::pair{"addcmul", kAny}, {"addcdiv", kPositive}}) {
    t.torch(name)
        .input(kFloats)
        .arg("tensor1", broadcasting())
        .arg("tensor2", broadcasting(range))
        .option("value", 1, numbers({0.5, -2, 0}))
        .autocast(kKeep, kWidest)
        .gives(three);
  }
  t.torch("lerp")
      .input(kFloats)
      .arg("end", broadcasting())
      .arg("weight", {Kind::kOperand,
                      [](Draw& d) {
                        return d.rng().chance(0.5) ? Value(d.rng().pick({0.0, 0.3, 0.5, 0.9, 1.0}))
                                                   : like_input(kUnit).draw(d);
                      }})
      .gives([](const Args& a) {
        require_input_dtype(a, {"end", "weight"});
        return promoted(a, {"x", "end", "weight"});
      });
  t.torch("clamp")
      .input(kNumbers)
      .option("min", kNone, numbers({0, -1, 0.0, -0.5, -1.0}))
      .option("max", kNone, numbers({1, 3, 0.25, 0.5, 1.0}))
      .weighs(3)
      .gives([](const Args& a) {
        require(a.has("min") || a.has("max"), "min or max");
        a.avoid(a.x().dtype == DType::kU8, "a bound that uint8 cannot hold");
        return promoted(a, {"x", "min", "max"});
      });
  t.add("clamp_between", "torch.clamp({x}, {min}, {max})")
      .input(kNumbers)
      .arg("min", broadcasting())
      .arg("max", broadcasting())
      .gives([](const Args& a) {
        return promoted(a, {"x", "min", "max"});
      });
  t.add("where", "torch.where({condition}, {x}, {other})")
      .input(kCommonOrComplex)
      .arg("other", operand())
      .arg("condition", mask())
      .weighs(3)
      .gives([](const Args& a) {
        require_dtype(a, "condition", kBools);
        return TensorType{both(a).dtype, broadcast_shape(a, {"x", "other", "condition"})};
      });
}

void declare_logic(Table& t) {
  t.group("logic");
  for (const auto& [name, symbol] : {std::pair{"eq", "=="},
                                     {"ne", "!="},
                                     {"lt", "<"},
                                     {"le", "<="},
                                     {"gt", ">"},
                                     {"ge", ">="}}) {
    arithmetic(t, name, symbol, kCommonDTypes).gives(compared);
  }
  for (const char* name : {"logical_and", "logical_or", "logical_xor"}) {
    t.torch(name).input(kCommonDTypes).arg("other", promoting()).weighs(0.3).gives(compared);
  }
  for (const char* name : {"bitwise_and", "bitwise_or", "bitwise_xor"}) {
    t.torch(name).input(kIntegers | kBools).arg("other", broadcasting()).weighs(0.4).gives(both);
  }
  for (const char* name : {"bitwise_left_shift", "bitwise_right_shift"}) {
    t.torch(name).input(kIntegers).arg("other", integers(0, 6)).weighs(0.3);
  }
}

// Declares the ops that are Python conditionals, which Dynamo decides while it traces.
void declare_branches(Table& t) {
  t.group("branch");
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kConditions{{
      {"requires_grad", "{of}.requires_grad"},
      {"leaf", "{of}.is_leaf"},
      {"contiguous", "{of}.is_contiguous()"},
      {"unit_stride", "{of}.stride()[-1:] == (1,)"},
      {"f32", "{of}.dtype == torch.float32"},
      {"even_size", "{of}.numel() % 2 == 0"},
      {"grad_enabled", "torch.is_grad_enabled()"},
      {"autocast_enabled", "torch.is_autocast_enabled({device})"},
  }};
  const auto conditions =
      map_to_vector(kConditions, [](const auto& c) { return std::string(c.first); });
  const auto same_type = [](const Args& a) {
    require_like_input(a, {"other"});
    return a.x().type();
  };
  t.add("choose")
      .input(kCommonDTypes)
      .arg("other", like_input())
      .arg("when", one_of(conditions))
      .arg("of", {Kind::kTensor, [](Draw& d) { return d.pick({}); }})
      .with(kMaybeView)
      .with(kStrided)
      .with(kOverlapping)
      .gives([=](const Args& a) {
        a.avoid(a.x().requires_grad() != a.tensor("other").requires_grad() ||
                    a.tensor("of").requires_grad() != a.x().requires_grad(),
                "a result that may or may not require grad");
        // Generated programs never branch on a tensor's strides, because PyTorch does not promise
        // that they are the same in compiled code as in eager.
        a.avoid(a.word("when") == "contiguous" || a.word("when") == "unit_stride",
                "a branch on strides");
        return same_type(a);
      })
      .spelled([](const Spelling& s) {
        const auto* condition = std::ranges::find(kConditions, s.value("when").word(),
                                                  [](const auto& c) { return c.first; });
        return s.fill("{x} if " + std::string(condition->second) + " else {other}");
      });
  t.add("or_else", "{other} if {x} is None else {x}")
      .input(kCommonDTypes)
      .arg("other", like_input())
      .with(kMaybeView)
      .with(kStrided)
      .with(kNeverDrawn)
      .with(kTakesNone)
      .gives(same_type);
}

}  // namespace

void declare_binary(Table& t) {
  declare_arithmetic(t);
  declare_ternary(t);
  declare_logic(t);
  declare_branches(t);
}

}  // namespace gradiff
