// Native definitions of the pointwise ops.
#include "runtime/array.h"
#include "runtime/native/ops/definitions.h"

namespace gradiff::native {
namespace {

using namespace scalar;

Var floated(const Arguments& a) {
  return is_float(a.x()->dtype) ? a.x() : cast(a.x(), DType::kF32);
}

Var floating_x(const Arguments& a) { return cast(a.x(), floating(a.x()->dtype)); }

template <class Function>
Var unary(const Arguments& a) {
  return map<Function>(floated(a));
}

// Applies a unary op such as `abs`, and throws Unsupported unless the operand is floating. PyTorch
// would give an integer result, and the native engines have no integer arithmetic.
template <class Function>
Var unary_of_floats(const Arguments& a) {
  return map<Function>(floating_x(a));
}

template <class Function>
Var binary(const Arguments& a, double constant = 0) {
  const DType dtype = floating(a.common_dtype({"x", "other"}));
  const Var x = cast(a.x(), dtype);
  if (!a.is_tensor("other")) return map<Function>(x, a.number("other"), constant);
  return map<Function>(x, cast(a.tensor("other"), dtype), constant);
}

// Computes `mul` or `div`. If a half-precision tensor is scaled by a 0-d tensor on the CPU, PyTorch
// does not first round the 0-d tensor to half precision, so this function does not either.
template <class Function>
Var scaling(const Arguments& a) {
  const DType dtype = a.common_dtype({"x", "other"});
  if (!is_half(dtype) || !a.is_tensor("other") || a.tensor("other").rank() > 0 ||
      a.tape().device() != Device::kCpu)
    return binary<Function>(a);
  return cast(map<Function>(widen(cast(a.x(), dtype)), cast(a.tensor("other"), DType::kF32)),
              dtype);
}

// Raises `x` to a constant power as PyTorch does. For the exponents 0.5 and -0.5 PyTorch uses
// `sqrt` and `rsqrt`, except in float16 on the CPU, and they differ from `pow` at -inf and at -0.
Var to_the_power(Var x, double exponent) {
  const bool takes_roots = x->dtype != DType::kF16 || x.tape->device() != Device::kCpu;
  if (takes_roots && exponent == 0.5) return map<Sqrt>(x);
  if (takes_roots && exponent == -0.5) return map<Rsqrt>(x);
  return map<Pow>(x, exponent);
}

Var power_gradient(const Derivative& d, Var gradient, std::span<const Var> saved) {
  return gradient * (to_the_power(saved[0], d.number - 1) * d.number);
}

Var power(const Arguments& a) {
  const double exponent = a.is_tensor("other") ? 0 : a.number("other");
  const bool meets_a_root = std::abs(exponent) == 0.5 || exponent == 1.5;
  if (!meets_a_root) return binary<Pow>(a);
  const Var x = floating_x(a);
  return a.tape().with_derivative(to_the_power(detach(x), exponent), x,
                                  {power_gradient, 0, exponent}, {x});
}

void define_math(Definitions& d) {
  d.add("sin", unary<Sin>);
  d.add("cos", unary<Cos>);
  d.add("exp", unary<Exp>);
  d.add("expm1", unary<Expm1>);
  d.add("log", unary<Log>);
  d.add("log1p", unary<Log1p>);
  d.add("sqrt", unary<Sqrt>);
  d.add("rsqrt", unary<Rsqrt>);
  d.add("reciprocal", unary<Reciprocal>);
  d.add("tanh", unary<Tanh>);
  d.add("sigmoid", unary<Sigmoid>);
  d.add("erf", unary<Erf>);
  d.add("abs", unary_of_floats<Abs>);
  d.add("sign", unary_of_floats<Sign>);
  d.add("floor", unary_of_floats<Floor>);
  d.add("ceil", unary_of_floats<Ceil>);
  d.add("neg", [](const Arguments& a) { return floating_x(a) * -1; });
  d.add("square", [](const Arguments& a) { return map<Pow>(floating_x(a), 2); });
}

void define_activations(Definitions& d) {
  d.add("relu", unary_of_floats<Relu>);
  d.add("silu", unary<Silu>);
  d.add("gelu", [](const Arguments& a) {
    return a.value("approximate") == "tanh" ? unary<GeluByTanh>(a) : unary<Gelu>(a);
  });
  d.add("leaky_relu",
        [](const Arguments& a) { return map<LeakyRelu>(a.x(), 0, a.number("negative_slope")); });
  d.add("elu", [](const Arguments& a) { return map<Elu>(a.x(), 0, a.number("alpha")); });
  d.add("softplus", [](const Arguments& a) {
    return map<Softplus>(a.x(), a.number("threshold"), a.number("beta"));
  });
  d.add("relu6", [](const Arguments& a) { return map<Clamp>(a.x(), 6, 0); });
  d.add("hardtanh", [](const Arguments& a) {
    const DType dtype = a.x()->dtype;
    return map<Clamp>(a.x(), round_to(dtype, a.number("max_val")),
                      round_to(dtype, a.number("min_val")));
  });
  d.add("clamp", [](const Arguments& a) {
    const DType dtype = floating(a.x()->dtype);
    return map<Clamp>(a.x(), a.has("max") ? round_to(dtype, a.number("max")) : NAN,
                      a.has("min") ? round_to(dtype, a.number("min")) : NAN);
  });
}

void define_arithmetic(Definitions& d) {
  d.add("add", [](const Arguments& a) { return binary<Add>(a, a.number("alpha")); });
  d.add("sub", [](const Arguments& a) { return binary<Add>(a, -a.number("alpha")); });
  d.add("mul", scaling<Mul>);
  d.add("div", scaling<Div>);
  d.add("pow", power);
  d.add("power", power);
  d.add("maximum", [](const Arguments& a) { return binary<Extreme>(a, 1); });
  d.add("minimum", [](const Arguments& a) { return binary<Extreme>(a, -1); });
}

void define_selection(Definitions& d) {
  using enum Compare::Outcome;
  const std::initializer_list<std::pair<const char*, int>> comparisons{
      {"eq", kEqual},   {"ne", kLess | kGreater | kUnordered},
      {"lt", kLess},    {"le", kLess | kEqual},
      {"gt", kGreater}, {"ge", kGreater | kEqual}};
  for (const auto& comparison : comparisons) {
    d.add(comparison.first, [outcomes = comparison.second](const Arguments& a) {
      const DType dtype = floating(a.common_dtype({"x", "other"}));
      const Var x = cast(a.x(), dtype);
      return cast(a.is_tensor("other") ? compare(x, outcomes, cast(a.tensor("other"), dtype))
                                       : compare(x, outcomes, round_to(dtype, a.number("other"))),
                  DType::kBool);
    });
  }
  d.add("masked_fill", [](const Arguments& a) {
    return masked_fill(floating_x(a), a.tensor("mask"), a.number("value"));
  });
  d.add("where", [](const Arguments& a) {
    const DType dtype = floating(a.common_dtype({"x", "other"}));
    const Var condition = cast(a.tensor("condition"), dtype);
    const bool is_tensor = a.is_tensor("other");
    // `where` is computed as the sum of its two branches, each masked where it is not chosen. The
    // mask value is -0, because adding -0 changes no number, whereas adding 0 would turn -0 into 0.
    const Var chosen = masked_fill(cast(a.x(), dtype), compare(condition, kEqual, 0),
                                   is_tensor ? -0.0 : a.number("other"));
    return is_tensor ? chosen + masked_fill(cast(a.tensor("other"), dtype), condition, -0.0)
                     : chosen;
  });
}

void define_casts(Definitions& d) {
  d.add("to", [](const Arguments& a) {
    const Var x = cast(a.x(), a.dtype_or("dtype", a.x()->dtype));
    return a.flag("copy") ? reshape(x, x->shape) : x;
  });
  d.add("type_as",
        [](const Arguments& a) { return cast(a.x(), floating(a.tensor("other")->dtype)); });
  d.add("clone", [](const Arguments& a) { return reshape(a.x(), a.x()->shape); });
  d.add("detach", [](const Arguments& a) { return detach(a.x()); });
}

}  // namespace

void define_pointwise(Definitions& d) {
  define_math(d);
  define_activations(d);
  define_arithmetic(d);
  define_selection(d);
  define_casts(d);
}

}  // namespace gradiff::native
