// Generates the values of a program's input tensors. They must equal the values that PyTorch gets
// from the Python code in program/python/distributions.cpp.
#include "runtime/native/eager/inputs.h"

#include <boost/math/special_functions/erf.hpp>
#include <numbers>
#include <numeric>
#include <random>

#include "runtime/array.h"
#include "support/containers.h"

namespace gradiff::native {
namespace {

// Reproduces `torch.rand` on the CPU, for the input's seed.
std::vector<double> rand(const Statement& input, size_t count) {
  std::mt19937 twister(static_cast<uint32_t>(input["seed"].as<int64_t>()));
  std::vector<double> values(count);
  for (double& value : values) value = static_cast<double>(twister() & 0xffffffU) * 0x1p-24;
  return values;
}

double normal(double unit) {
  namespace policies = boost::math::policies;
  const policies::policy<policies::promote_double<false>> in_double;
  return static_cast<float>(-std::numbers::sqrt2 *
                            boost::math::erfc_inv(2 * (unit + 0x1p-25), in_double));
}

double edge(double unit) {
  constexpr std::array kEdges{0.0, -0.0, 0.0,  1.0, -1.0, 1.0,  0.5, -0.5,
                              1.5, 2.0,  -2.0, 2.5, 3.0,  -3.0, 6.0, 20.0};
  return kEdges.at(static_cast<size_t>(unit * kEdges.size()));
}

double wide(double sign, double exponent) {
  return std::ldexp(2 * sign - 1, static_cast<int>(std::floor(exponent * 24 - 16)));
}

double nonfinite(double value, double pick) {
  constexpr std::array kSpecial{INFINITY, -INFINITY, NAN};
  return pick < 0.125 ? kSpecial.at(static_cast<size_t>(pick * 24)) : 4 * value - 2;
}

std::vector<double> draw(const Statement& input, size_t count) {
  const std::string& name = input["values"].word();
  const auto each = [&](auto convert) { return map_to_vector(rand(input, count), convert); };
  if (name == "normal") return each(normal);
  if (name == "unit") return rand(input, count);
  if (name == "uniform") return each([](double unit) { return unit * 2 - 1; });
  if (name == "edges") return each(edge);
  if (name == "integers") {
    return each([high = input["high"].number()](double unit) { return std::floor(unit * high); });
  }
  if (name == "zeros" || name == "ones") return std::vector(count, name == "ones" ? 1.0 : 0.0);
  if (name == "sequence") {
    std::vector<double> values(count);
    std::iota(values.begin(), values.end(), 1.0);
    return values;
  }
  if (name != "wide" && name != "nonfinite") throw Unsupported("the distribution " + name);
  std::vector<double> values = rand(input, 2 * count);
  for (size_t i = 0; i < count; ++i) {
    values[i] = (name == "wide" ? wide : nonfinite)(values[i], values[count + i]);
  }
  values.resize(count);
  return values;
}

}  // namespace

InputValues input_values(const Statement& input) {
  Type type{find_dtype(input["dtype"].word()).value()};
  if (!is_float(type.dtype) && type.dtype != DType::kBool && type.dtype != DType::kI64) {
    throw Unsupported(kIntegers.has(type.dtype) ? "narrow integers"
                                                : std::string(torch_name(type.dtype)));
  }
  for (const Value& size : input["shape"].items())
    type.shape.push_back(static_cast<int>(size.number()));
  const size_t count = count_of(type.shape);

  std::vector<double> values;
  if (!input.has(Trait::kSeeded)) {
    values =
        map_to_vector(input["values"].items(), [](const Value& item) { return item.number(); });
  } else {
    values = draw(input, count);
    const double scale = input["scale"].number();
    const double shift = input["shift"].number();
    for (double& value : values) value = shift == 0 ? value * scale : value * scale + shift;
  }
  for (double& value : values) {
    if (type.dtype == DType::kBool) {
      value = value != 0 ? 1 : 0;
    } else {
      value = type.dtype == DType::kI64 ? std::trunc(value) : round_to(type.dtype, value);
    }
  }
  if (input["layout"] == "expanded") {
    for (size_t row = count / type.shape[0], i = row; i < count; ++i) values[i] = values[i - row];
  }
  return {type, std::move(values)};
}

}  // namespace gradiff::native
