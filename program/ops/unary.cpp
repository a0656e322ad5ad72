// Declares the pointwise ops of one tensor.
#include "program/language/table.h"

namespace gradiff {
namespace {

using enum Cast;
using enum Range;
using enum Trait;

// Declares a mathematical function, which gives float32 for an integer operand.
Op& math(Table& t, const std::string& name, Range range = kAny, Cast cuda = kKeep) {
  return t.torch(name)
      .input(kCommonDTypes, {}, range)
      .gives(floated)
      .autocast(kKeep, cuda)
      .with(kTakesEmpty);
}

Op& activation(Table& t, const std::string& name) {
  return t.functional(name).input(kFloats).with(kTakesEmpty);
}

Op& predicate(Table& t, const std::string& name) {
  return t.torch(name).input(kCommonDTypes).weighs(0.3).gives([](const Args& a) {
    return TensorType{DType::kBool, a.x().shape};
  });
}

void declare_math(Table& t) {
  t.group("math");
  for (const char* name : {"sin", "cos"}) math(t, name).also_takes(kComplexes);
  for (const char* name : {"atan", "asinh", "erf", "erfc", "sinc", "exp2"}) math(t, name);
  for (const char* name : {"tanh", "sigmoid"}) math(t, name).also_takes(kComplexes).weighs(3);
  for (const char* name : {"exp", "expm1", "sinh", "cosh"})
    math(t, name, kAny, kFloat32).also_takes(kComplexes);
  for (const char* name : {"log", "log2", "log10", "log1p", "rsqrt", "reciprocal"}) {
    math(t, name, kPositive, kFloat32);
  }
  for (const char* name : {"sqrt", "lgamma", "digamma"}) math(t, name, kPositive);
  for (const char* name : {"tan", "asin", "acos", "erfinv"}) math(t, name, kSignedUnit, kFloat32);
  math(t, "atanh", kSignedUnit);
  math(t, "acosh", kAboveOne);
  math(t, "logit", kUnit).option("eps", kNone, numbers({1e-6, 0.1, 0.25}));

  t.add("neg", "-{x}").input(kNumbers | kComplexes).with(kSavesNothing).with(kTakesEmpty).weighs(2);
  t.torch("abs").input(kNumbers | kComplexes).with(kTakesEmpty).weighs(2).gives([](const Args& a) {
    return TensorType{to_real(a.x().dtype), a.x().shape};
  });
  t.torch("square").input(kNumbers | kComplexes).autocast(kKeep, kFloat32).with(kTakesEmpty);
  t.torch("frac").input(kFloats).weighs(0.5);
  for (const char* name : {"floor", "ceil", "trunc", "sign"}) {
    t.torch(name).input(kNumbers).with(kZeroGradient).weighs(0.4);
  }
  t.torch("round")
      .input(kFloats)
      .option("decimals", 0, integers(-1, 2))
      .with(kZeroGradient)
      .weighs(0.4);
  t.torch("nan_to_num")
      .input(kFloats)
      .option("nan", 0.0, numbers({1.0, -2.0}))
      .option("posinf", kNone, numbers({100.0, 1.0}))
      .option("neginf", kNone, numbers({-100.0, 0.0}));
}

void declare_activations(Table& t) {
  t.group("activation");
  t.torch("relu").input(kNumbers).with(kTakesEmpty).weighs(4);
  for (const char* name :
       {"relu6", "selu", "mish", "hardswish", "softsign", "tanhshrink", "logsigmoid"}) {
    activation(t, name);
  }
  activation(t, "silu").weighs(2);
  activation(t, "hardsigmoid").with(kOnceDifferentiable);
  activation(t, "gelu").choice("approximate", {"none", "tanh"}).weighs(3);
  activation(t, "leaky_relu").option("negative_slope", 0.01, numbers({0.2, 0.0, 1.0, 2.0, -0.5}));
  activation(t, "elu").option("alpha", 1.0, numbers({0.5, 2.0}));
  activation(t, "celu").option("alpha", 1.0, numbers({0.5, 2.0}));
  activation(t, "softplus")
      .option("beta", 1.0, numbers({0.5, 2.0, 10.0}))
      .option("threshold", 20.0, numbers({1.0, 5.0}))
      .autocast(kKeep, kFloat32);
  activation(t, "hardtanh")
      .option("min_val", -1.0, numbers({-2.0, -0.5, 0.0}))
      .option("max_val", 1.0, numbers({0.5, 3.0}));
  activation(t, "hardshrink").option("lambd", 0.5, numbers({0.0, 0.3, 1.0}));
  activation(t, "softshrink").option("lambd", 0.5, numbers({0.0, 0.3, 1.0}));
  activation(t, "threshold")
      .arg("threshold", numbers({0.0, -0.5, 1.0}))
      .arg("value", numbers({0.0, -1.0, 2.0}));
  t.functional("glu")
      .input(kFloats, {1})
      .option("dim", -1, axis())
      .with(kNoForwardAD)
      .gives([](const Args& a) {
        const int64_t size = a.x().size(a.dim());
        require(size % 2 == 0, "an even size along dim");
        return TensorType{a.x().dtype, with_size(a.x().shape, a.dim(), size / 2)};
      });
  t.functional("prelu")
      .input(kFloats, {2})
      .arg("weight",
           shaped([](Draw& d) { return d.rng().chance(0.5) ? Shape{1} : channel_shape(d); }))
      .autocast(kLower, kLower)
      .gives([](const Args& a) {
        require_input_dtype(a, {"weight"});
        if (a.tensor("weight").numel() != 1) require_shape(a, "weight", {a.x().size(1)});
        return a.x().type();
      });
}

void declare_casts(Table& t) {
  t.group("cast");
  const Domain mostly_floats{
      Kind::kDType,
      [](Draw& d) { return d.rng().pick((d.rng().chance(0.8) ? kFloats : kCommonDTypes).list()); }};
  t.method("to")
      .input(kAllDTypes)
      .arg("dtype", mostly_floats)
      .flag("copy")
      .with(kMaybeView)
      .with(kSavesNothing)
      .with(kTakesEmpty)
      .weighs(5)
      .gives([](const Args& a) {
        TensorType result = converted(a);
        // Converting a float to an integer dtype that cannot hold it is undefined in C++, and so in
        // PyTorch.
        a.avoid(is_differentiable(a.x().dtype) && kIntegers.has(result.dtype),
                "an unbounded cast to integers");
        a.avoid(is_complex(a.x().dtype) && !is_complex(result.dtype), "losing the imaginary part");
        return result;
      });
  t.add("quantize", "torch.nan_to_num({x}).clamp(0, 100).to({dtype})")
      .input(kFloats)
      .arg("dtype", dtypes(kIntegers))
      .weighs(0.5)
      .gives(converted);
  t.method("type_as")
      .input(kCommonDTypes)
      .arg("other", {Kind::kTensor, [](Draw& d) { return d.pick({kFloats}); }})
      .with(kMaybeView)
      .with(kSavesNothing)
      .gives([](const Args& a) {
        return TensorType{a.tensor("other").dtype, a.x().shape};
      });
  t.method("clone").input(kAllDTypes).with(kSavesNothing).with(kTakesEmpty).weighs(2);
  t.method("detach").input(kAllDTypes).with(kView).with(kNoGrad).with(kTakesEmpty);
}

}  // namespace

void declare_unary(Table& t) {
  declare_math(t);
  declare_activations(t);
  declare_casts(t);
  t.group("logic");
  for (const char* name : {"isnan", "isinf", "isfinite", "signbit", "logical_not"})
    predicate(t, name);
  t.add("bitwise_not", "~{x}").input(kIntegers | kBools).weighs(0.5);
}

}  // namespace gradiff
