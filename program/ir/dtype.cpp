#include "program/ir/dtype.h"

#include <algorithm>
#include <array>

namespace gradiff {
namespace {

struct Traits {
  std::string_view name;
  std::string_view torch_name;
  size_t bytes;
  double epsilon = 0;
  double smallest_normal = 0;
};

constexpr std::array<Traits, 10> kTraits{{
    {"bool", "bool", 1},
    {"u8", "uint8", 1},
    {"i8", "int8", 1},
    {"i16", "int16", 2},
    {"i32", "int32", 4},
    {"i64", "int64", 8},
    {"f16", "float16", 2, 0x1p-10, 0x1p-14},
    {"bf16", "bfloat16", 2, 0x1p-7, 0x1p-126},
    {"f32", "float32", 4, 0x1p-23, 0x1p-126},
    {"f64", "float64", 8, 0x1p-52, 0x1p-1022},
}};

const Traits& traits(DType dtype) { return kTraits.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view name_of(Device device) { return device == Device::kCpu ? "cpu" : "cuda"; }
std::string_view name_of(DType dtype) { return traits(dtype).name; }
std::string_view torch_name(DType dtype) { return traits(dtype).torch_name; }
size_t byte_size(DType dtype) { return traits(dtype).bytes; }
double epsilon(DType dtype) { return traits(dtype).epsilon; }
double smallest_normal(DType dtype) { return traits(dtype).smallest_normal; }

std::optional<DType> find_dtype(std::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name || kTraits[i].torch_name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

DType promote(DType a, DType b) {
  const DType low = std::min(a, b);
  const DType high = std::max(a, b);
  if (low == DType::kU8 && high == DType::kI8) return DType::kI16;
  if (low == DType::kF16 && high == DType::kBF16) return DType::kF32;
  return high;
}

std::vector<DType> DTypes::list() const {
  std::vector<DType> dtypes;
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (has(static_cast<DType>(i))) dtypes.push_back(static_cast<DType>(i));
  }
  return dtypes;
}

}  // namespace gradiff
