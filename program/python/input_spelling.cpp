#include "program/python/input_spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <span>

#include "program/python/distributions.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

DType dtype_of(const Spelling& s) { return find_dtype(s.value("dtype").word()).value(); }

// Fills in a template for the input's real values. A complex input has two for each element, in a
// further dim.
std::string fill_for_parts(const Spelling& s, const std::string& pattern) {
  if (!is_complex(dtype_of(s))) return s.fill(pattern);
  Value::List shape = s.value("shape").items();
  shape.emplace_back(2);
  return s.fill(replace_all(pattern, "{shape}", to_string(shape)));
}

std::string layout_suffix(const Spelling& s) {
  const std::string& layout = s.value("layout").word();
  if (layout == "transposed") return ".mT.contiguous().mT";
  if (layout == "strided") return ".repeat_interleave(2, -1)[..., ::2]";
  if (layout == "expanded") return s.fill("[:1].expand({shape})");
  if (layout == "contiguous") return "";
  return fmt::format(".contiguous(memory_format=torch.channels_last{})",
                     s.value("shape").items().size() == 5 ? "_3d" : "");
}

bool names_device(const Spelling& s) {
  return s.target().device != Device::kCpu || s.target().picks_device;
}

// Returns the dtype that PyTorch's factories give to floats, or nothing where it is unknown because
// a user's import may have changed it.
std::optional<DType> default_float(const Spelling& s) {
  if (s.target().runs_in_worker || !s.target().imports.empty()) return std::nullopt;
  return DType::kF32;
}

// Adds the input's layout, `requires_grad` and `nn.Parameter` wrapping to the Python `tensor`.
std::string with_layout_and_flags(const Spelling& s, std::string tensor) {
  tensor += layout_suffix(s);
  if (!s.flag("parameter")) return s.flag("requires_grad") ? tensor + ".requires_grad_()" : tensor;
  return fmt::format("torch.nn.Parameter({}{})", tensor,
                     s.flag("requires_grad") ? "" : ", requires_grad=False");
}

// Completes a call of a factory, such as "torch.ones(2, 3", which gives the dtype `implied` unless
// it is told another.
std::string close_factory_call(const Spelling& s, std::string call, std::optional<DType> implied) {
  if (implied != dtype_of(s)) call += s.fill(", dtype={dtype}");
  if (names_device(s)) call += s.fill(", device={device}");
  const bool is_final = layout_suffix(s).empty() && !s.flag("parameter");
  if (is_final && s.flag("requires_grad")) return call + ", requires_grad=True)";
  return with_layout_and_flags(s, call + ")");
}

// Converts `values`, which is Python for a tensor of the dtype `from` on the CPU, to the input.
std::string converted(const Spelling& s, std::string values, std::optional<DType> from,
                      bool fits_float32) {
  const DType dtype = dtype_of(s);
  if (is_complex(dtype)) values = "torch.view_as_complex(" + values + ")";
  // Values for narrower floats are rounded to float32 first, because PyTorch's releases differ in
  // how they round float64 directly to those dtypes.
  if ((is_half(dtype) || is_float8(dtype)) && !fits_float32) values += ".float()";
  if (names_device(s)) {
    values += s.fill(".to({device}, {dtype})");
  } else if (dtype != from) {
    values += s.fill(".to({dtype})");
  }
  return with_layout_and_flags(s, std::move(values));
}

bool is_rescaled(const Statement& input) {
  return input["scale"].number() != 1 || input["shift"].number() != 0;
}

// Returns the input's distribution if its `plain_call` can be used, and otherwise null.
const Distribution* plain_distribution(const Statement& input) {
  const Distribution& distribution = distribution_named(input["values"].word());
  const bool is_common = kCommonDTypes.has(find_dtype(input["dtype"].word()).value());
  return is_common && !is_rescaled(input) && !distribution.plain_call.empty() ? &distribution
                                                                              : nullptr;
}

// Returns the number that `torch.tensor` must get for `value`, or nothing if only a conversion
// from float64 gives the right element, as for 1.5 or 300 in int8.
std::optional<Value> element_for(const Value& value, DType dtype) {
  const double number = value.number();
  if (dtype == DType::kBool) return Value(number != 0);
  if (is_float(dtype)) {
    // Only a float32 whose low bits are zero can lie halfway between two narrower floats, where
    // rounding to float32 first makes a difference.
    constexpr uint32_t kLowBits = 0xfff;
    const auto rounded = static_cast<float>(number);
    const bool may_tie = is_half(dtype) && (std::bit_cast<uint32_t>(rounded) & kLowBits) == 0;
    return Value(may_tie ? static_cast<double>(rounded) : number);
  }
  if (dtype == DType::kI64 && value.is<int64_t>()) return value;
  if (!kIntegers.has(dtype) || number != std::trunc(number)) return std::nullopt;
  const bool is_signed = traits_of(dtype).is_signed;
  // A list with a real number in it is read as float32, which holds integers of up to 24 bits.
  constexpr int kExactBits = 24;
  const int bits = static_cast<int>(8 * byte_size(dtype)) - (is_signed ? 1 : 0);
  const double end = std::ldexp(1, dtype == DType::kI64 ? kExactBits : bits);
  if (number >= end || number < (is_signed ? -end : 0)) return std::nullopt;
  return Value(static_cast<int64_t>(number));
}

Value nested(std::span<const Value> elements, std::span<const Value> shape) {
  if (shape.empty()) return elements[0];
  const auto rows = static_cast<size_t>(shape[0].as<int64_t>());
  const size_t width = elements.size() / rows;
  Value::List list;
  for (size_t row = 0; row < rows; ++row)
    list.push_back(nested(elements.subspan(row * width, width), shape.subspan(1)));
  return list;
}

// Returns the literal's elements as nested lists, if `torch.tensor` can take them in its dtype.
std::optional<Value> nested_elements(const Spelling& s) {
  Value::List elements;
  for (const Value& value : s.value("values").items()) {
    std::optional<Value> element = element_for(value, dtype_of(s));
    if (!element) return std::nullopt;
    elements.push_back(*std::move(element));
  }
  if (elements.empty()) return std::nullopt;
  return nested(elements, s.value("shape").items());
}

}  // namespace

std::string spell_tensor(const Spelling& s) {
  if (const Distribution* plain = plain_distribution(s.statement())) {
    const std::vector<std::string> sizes = s.items("shape");
    const int64_t count = element_count(map_to_vector(
        s.value("shape").items(), [](const Value& size) { return size.as<int64_t>(); }));
    std::string call = replace_all(plain->plain_call, "{end}", std::to_string(count + 1));
    if (sizes.size() == 1) call = replace_all(call, ".view({sizes})", "");
    call = s.fill(replace_all(call, "{sizes}", sizes.empty() ? "()" : join(sizes)));
    return plain->takes_dtype
               ? close_factory_call(s, call.substr(0, call.size() - 1), default_float(s))
               : converted(s, call, default_float(s), true);
  }
  std::string values = fill_for_parts(s, distribution_named(s.value("values").word()).call);
  if (s.value("scale").number() != 1) values += s.fill(".mul({scale})");
  if (s.value("shift").number() != 0) values += s.fill(".add({shift})");
  return converted(s, std::move(values), DType::kF64, !is_rescaled(s.statement()));
}

std::string spell_literal(const Spelling& s) {
  const DType dtype = dtype_of(s);
  if (const std::optional<Value> elements = nested_elements(s)) {
    const std::optional<DType> implied = is_float(dtype)     ? default_float(s)
                                         : kBools.has(dtype) ? dtype
                                                             : DType::kI64;
    return close_factory_call(s, "torch.tensor(" + s.spell(*elements, Kind::kNumbers), implied);
  }
  // An int64 literal does not go through float64, which cannot hold every int64.
  if (dtype == DType::kI64)
    return converted(s, s.fill("torch.tensor({values}).view({shape})"), DType::kF32, false);
  return converted(s,
                   fill_for_parts(s, "torch.tensor({values}, dtype=torch.float64).view({shape})"),
                   DType::kF64, false);
}

std::vector<std::string> helpers_for_tensor(const Statement& input) {
  const Distribution& distribution = distribution_named(input["values"].word());
  if (plain_distribution(input) != nullptr || distribution.call.starts_with("torch.")) return {};
  std::vector<std::string> helpers{std::string(rand_helper())};
  if (!distribution.helper.empty()) helpers.push_back(distribution.helper);
  return helpers;
}

}  // namespace gradiff
