#pragma once

// The pointwise functions and their derivatives, shared by the CPU and CUDA kernels. Each follows
// PyTorch in its derivative at a kink and in its treatment of NaN.

#include <cmath>
#include <cstdint>
#include <string_view>
#include <type_traits>

#ifdef __CUDACC__
#define GRADIFF_SHARED __host__ __device__ static
#else
#define GRADIFF_SHARED static
#endif

namespace gradiff::native::scalar {

// The arguments of a pointwise function for one element. `x` comes from the first tensor, and `y`
// from a second tensor or a constant. `a` is a constant parameter, such as `leaky_relu`'s slope.
template <class T>
struct Point {
  T x, y, a;
};

// Says which value from the forward pass a pointwise function's derivative needs: the operand (as
// for `sin`), the result (as for `exp`), or neither (as for `add`).
enum class Reads : uint8_t { kOperand, kResult, kNothing };

struct Traits {
  // The function's name in ATen. The float64 runs look it up in the noise table to learn how much
  // rounding error to simulate.
  std::string_view aten;
  Reads reads = Reads::kOperand;
};

inline constexpr double kSqrtHalf = 0.70710678118654752440;
inline constexpr double kTwoOverSqrtPi = 1.12837916709551257390;

struct Add {
  static constexpr Traits kTraits{"add", Reads::kNothing};
  GRADIFF_SHARED auto value(auto p) { return p.x + p.a * p.y; }
  GRADIFF_SHARED auto dx(auto /*p*/, auto g) { return g; }
  GRADIFF_SHARED auto dy(auto p, auto g) { return g * p.a; }
};

struct Mul {
  static constexpr Traits kTraits{"mul"};
  GRADIFF_SHARED auto value(auto p) { return p.x * p.y; }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * p.y; }
  GRADIFF_SHARED auto dy(auto p, auto g) { return g * p.x; }
};

struct Div {
  static constexpr Traits kTraits{"div"};
  GRADIFF_SHARED auto value(auto p) { return p.x / p.y; }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g / p.y; }
  GRADIFF_SHARED auto dy(auto p, auto g) { return -g * (p.x / p.y / p.y); }
};

struct Pow {
  static constexpr Traits kTraits{"pow"};
  GRADIFF_SHARED auto value(auto p) { return std::pow(p.x, p.y); }
  GRADIFF_SHARED auto dx(auto p, auto g) {
    return p.y == 0 ? 0 : g * (p.y * std::pow(p.x, p.y - 1));
  }
  GRADIFF_SHARED auto dy(auto p, auto g) {
    return g * (p.x == 0 && p.y >= 0 ? 0 : value(p) * std::log(p.x));
  }
};

// Extreme is the maximum of x and y if `a` is 1, and their minimum if `a` is -1.
struct Extreme {
  static constexpr Traits kTraits{"maximum"};
  GRADIFF_SHARED auto value(auto p) { return p.a * p.x > p.a * p.y || p.x != p.x ? p.x : p.y; }
  GRADIFF_SHARED auto dx(auto p, auto g) {
    return p.a * p.x < p.a * p.y ? 0 : p.x == p.y ? g / 2 : g;
  }
  GRADIFF_SHARED auto dy(auto p, auto g) {
    return p.a * p.x > p.a * p.y ? 0 : p.x == p.y ? g / 2 : g;
  }
};

// Compares x with y. The parameter `a` is a bit mask of the outcomes that give 1, such as `kLess |
// kEqual` for `<=`. Any other outcome gives 0.
struct Compare {
  enum Outcome : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
  static constexpr Traits kTraits{"eq", Reads::kNothing};
  GRADIFF_SHARED auto value(auto p) {
    const int outcome = p.x < p.y ? kLess : p.x == p.y ? kEqual : p.x > p.y ? kGreater : kUnordered;
    return (static_cast<int>(p.a) & outcome) != 0;
  }
  GRADIFF_SHARED auto dx(auto /*p*/, auto /*g*/) { return 0; }
};

// MaskedFill gives `a` where the mask `y` is not zero, and x elsewhere.
struct MaskedFill {
  static constexpr Traits kTraits{"masked_fill"};
  GRADIFF_SHARED auto value(auto p) { return p.y != 0 ? p.a : p.x; }
  GRADIFF_SHARED auto dx(auto p, auto g) { return p.y != 0 ? 0 : g; }
};

// Clamp limits x to the range from `a` to `y`, where a NaN bound means no bound. As in PyTorch
// 2.16, an x that is NaN or exactly on a bound gets no gradient.
struct Clamp {
  static constexpr Traits kTraits{"clamp"};
  GRADIFF_SHARED auto value(auto p) {
    const auto raised = p.x < p.a ? p.a : p.x;
    return raised > p.y ? p.y : raised;
  }
  GRADIFF_SHARED auto dx(auto p, auto g) { return p.x != p.x || p.x <= p.a || p.x >= p.y ? 0 : g; }
};

struct Relu {
  static constexpr Traits kTraits{"relu", Reads::kResult};
  GRADIFF_SHARED auto value(auto p) { return p.x < 0 ? 0 : p.x; }
  GRADIFF_SHARED auto dx(auto p, auto g) { return p.x <= 0 ? 0 : g; }
};

struct LeakyRelu {
  static constexpr Traits kTraits{"leaky_relu"};
  GRADIFF_SHARED auto value(auto p) { return p.x > 0 ? p.x : p.x * p.a; }
  GRADIFF_SHARED auto dx(auto p, auto g) { return p.x > 0 ? g : g * p.a; }
};

struct Elu {
  static constexpr Traits kTraits{"elu"};
  GRADIFF_SHARED auto value(auto p) { return p.x > 0 ? p.x : p.a * std::expm1(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return p.x > 0 ? g : g * p.a * std::exp(p.x); }
};

// Softplus takes PyTorch's `beta` as `a`, and its `threshold` as `y`.
struct Softplus {
  static constexpr Traits kTraits{"softplus"};
  GRADIFF_SHARED auto value(auto p) {
    return p.x * p.a > p.y ? p.x : std::log1p(std::exp(p.x * p.a)) / p.a;
  }
  GRADIFF_SHARED auto dx(auto p, auto g) {
    const auto rise = std::exp(p.x * p.a);
    return p.x * p.a > p.y ? g : g * rise / (rise + 1);
  }
};

struct Sigmoid {
  static constexpr Traits kTraits{"sigmoid", Reads::kResult};
  GRADIFF_SHARED auto value(auto p) { return 1 / (1 + std::exp(-p.x)); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * (1 - p.x) * p.x; }
};

struct Silu {
  static constexpr Traits kTraits{"silu"};
  GRADIFF_SHARED auto value(auto p) { return p.x / (1 + std::exp(-p.x)); }
  GRADIFF_SHARED auto dx(auto p, auto g) {
    const auto gate = Sigmoid::value(p);
    return g * gate * (1 + p.x * (1 - gate));
  }
};

struct Tanh {
  static constexpr Traits kTraits{"tanh", Reads::kResult};
  GRADIFF_SHARED auto value(auto p) { return std::tanh(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * (1 - p.x * p.x); }
};

struct Erf {
  static constexpr Traits kTraits{"erf"};
  GRADIFF_SHARED auto value(auto p) { return std::erf(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return kTwoOverSqrtPi * std::exp(-p.x * p.x) * g; }
};

struct Gelu {
  static constexpr Traits kTraits{"gelu"};
  GRADIFF_SHARED auto below(auto x) { return (1 + std::erf(x * decltype(x){kSqrtHalf})) / 2; }
  GRADIFF_SHARED auto value(auto p) { return p.x * below(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) {
    return g * (below(p.x) + p.x * std::exp(-p.x * p.x / 2) * (kSqrtHalf * kTwoOverSqrtPi / 2));
  }
};

struct GeluByTanh {
  static constexpr Traits kTraits{"gelu"};
  static constexpr double kScale = kSqrtHalf * kTwoOverSqrtPi;
  static constexpr double kCubic = 0.044715;
  GRADIFF_SHARED auto inner(auto x) { return std::tanh(kScale * (x + kCubic * (x * x * x))); }
  GRADIFF_SHARED auto value(auto p) { return p.x * (1 + inner(p.x)) / 2; }
  GRADIFF_SHARED auto dx(auto p, auto g) {
    const auto t = inner(p.x);
    return g * ((1 + t) + p.x * (1 - t * t) * kScale * (1 + 3 * kCubic * (p.x * p.x))) / 2;
  }
};

struct Sign {
  static constexpr Traits kTraits{"sign", Reads::kNothing};
  GRADIFF_SHARED auto value(auto p) { return p.x > 0 ? 1 : p.x < 0 ? -1 : 0; }
  GRADIFF_SHARED auto dx(auto /*p*/, auto /*g*/) { return 0; }
};

struct Floor : Sign {
  GRADIFF_SHARED auto value(auto p) { return std::floor(p.x); }
};

struct Ceil : Sign {
  GRADIFF_SHARED auto value(auto p) { return std::ceil(p.x); }
};

struct Abs {
  static constexpr Traits kTraits{"abs"};
  GRADIFF_SHARED auto value(auto p) { return std::abs(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * Sign::value(p); }
};

struct Sin {
  static constexpr Traits kTraits{"sin"};
  GRADIFF_SHARED auto value(auto p) { return std::sin(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * std::cos(p.x); }
};

struct Cos {
  static constexpr Traits kTraits{"cos"};
  GRADIFF_SHARED auto value(auto p) { return std::cos(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * -std::sin(p.x); }
};

struct Exp {
  static constexpr Traits kTraits{"exp", Reads::kResult};
  GRADIFF_SHARED auto value(auto p) { return std::exp(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * p.x; }
};

struct Expm1 {
  static constexpr Traits kTraits{"expm1", Reads::kResult};
  GRADIFF_SHARED auto value(auto p) { return std::expm1(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * (p.x + 1); }
};

struct Log {
  static constexpr Traits kTraits{"log"};
  GRADIFF_SHARED auto value(auto p) { return std::log(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g / p.x; }
};

struct Log1p {
  static constexpr Traits kTraits{"log1p"};
  GRADIFF_SHARED auto value(auto p) { return std::log1p(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g / (p.x + 1); }
};

struct Sqrt {
  static constexpr Traits kTraits{"sqrt", Reads::kResult};
  GRADIFF_SHARED auto value(auto p) { return std::sqrt(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g / (2 * p.x); }
};

struct Rsqrt {
  static constexpr Traits kTraits{"rsqrt", Reads::kResult};
  GRADIFF_SHARED auto value(auto p) { return 1 / std::sqrt(p.x); }
  GRADIFF_SHARED auto dx(auto p, auto g) { return -g / 2 * (p.x * p.x * p.x); }
};

struct Reciprocal {
  static constexpr Traits kTraits{"reciprocal", Reads::kResult};
  GRADIFF_SHARED auto value(auto p) { return 1 / p.x; }
  GRADIFF_SHARED auto dx(auto p, auto g) { return -g * (p.x * p.x); }
};

// The Huber loss is quadratic while |x| is below `a`, and linear with slope `a` beyond.
struct Huber {
  static constexpr Traits kTraits{"huber_loss"};
  GRADIFF_SHARED auto value(auto p) {
    return std::abs(p.x) < p.a ? p.x * p.x / 2 : p.a * (std::abs(p.x) - p.a / 2);
  }
  GRADIFF_SHARED auto dx(auto p, auto g) { return g * (p.x < -p.a ? -p.a : p.x > p.a ? p.a : p.x); }
};

enum class FunctionId : uint8_t {};

template <class... Functions>
struct List {
  template <class Function>
  static constexpr FunctionId id_of() {
    uint8_t index = 0;
    static_cast<void>(((std::is_same_v<Function, Functions> ? false : ++index != 0) && ...));
    return FunctionId{index};
  }

  // Calls `visit` with an instance of the struct, such as `Add` or `Exp`, that `id` stands for.
  // This turns a run-time id into a compile-time type.
  template <class Visit>
  static void dispatch(FunctionId id, Visit visit) {
    static_cast<void>(((id == id_of<Functions>() && (visit(Functions{}), true)) || ...));
  }

  static Traits traits(FunctionId id) {
    Traits found;
    dispatch(id, [&](auto function) { found = function.kTraits; });
    return found;
  }
};

using All = List<Add, Mul, Div, Pow, Extreme, Compare, MaskedFill, Clamp, Relu, LeakyRelu, Elu,
                 Softplus, Sigmoid, Silu, Tanh, Erf, Gelu, GeluByTanh, Sign, Floor, Ceil, Abs, Sin,
                 Cos, Exp, Expm1, Log, Log1p, Sqrt, Rsqrt, Reciprocal, Huber>;

// Selects a function's value, or the gradient with respect to its operand x or y.
enum class Part : uint8_t { kValue, kByX, kByY };

template <class Function, Part kPart>
struct Formula {
  template <class T>
  GRADIFF_SHARED T at(Point<T> p, T g) {
    if constexpr (kPart == Part::kValue) return static_cast<T>(Function::value(p));
    if constexpr (kPart == Part::kByX) return static_cast<T>(Function::dx(p, g));
    if constexpr (kPart == Part::kByY) return static_cast<T>(Function::dy(p, g));
  }
};

// Calls `visit` with an object that computes the pointwise function `id`, or its derivative by x or
// y, as `part` says. Only a function that defines `dy` has a derivative by y.
template <class Visit>
void with_formula(FunctionId id, Part part, Visit visit) {
  All::dispatch(id, [&]<class Function>(Function) {
    if (part == Part::kValue) visit(Formula<Function, Part::kValue>{});
    if (part == Part::kByX) visit(Formula<Function, Part::kByX>{});
    if constexpr (requires { Function::dy(Point<float>{}, 0.0F); }) {
      if (part == Part::kByY) visit(Formula<Function, Part::kByY>{});
    }
  });
}

}  // namespace gradiff::native::scalar
