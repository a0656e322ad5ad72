#include "program/ir/dtype.h"

#include <algorithm>

namespace gradiff {
namespace {

constexpr bool is_indexed_by_dtype() {
  return std::ranges::all_of(kDTypeTraits,
                             [](const DTypeTraits& row) { return &traits_of(row.dtype) == &row; });
}

static_assert(is_indexed_by_dtype());

}  // namespace

std::string_view name_of(Device device) { return device == Device::kCpu ? "cpu" : "cuda"; }

std::optional<DType> find_dtype(std::string_view name) {
  for (const DTypeTraits& each : kDTypeTraits) {
    if (each.name == name || each.torch_name == name) return each.dtype;
  }
  return std::nullopt;
}

DType promote(DType a, DType b) {
  if (a == b || (is_float8(a) && is_float8(b))) return a;
  if (is_complex(a) || is_complex(b)) return to_complex(promote(to_real(a), to_real(b)));
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (byte_size(a) != byte_size(b)) return byte_size(a) > byte_size(b) ? a : b;
  // Two different dtypes of equal width, such as uint8 and int8, cannot hold each other's values.
  // So they promote to the signed dtype of twice that width.
  const auto holds_both = [&](const DTypeTraits& each) {
    return each.category == category(a) && each.bytes == 2 * byte_size(a) && each.is_signed;
  };
  return std::ranges::find_if(kDTypeTraits, holds_both)->dtype;
}

std::vector<DType> DTypes::list() const {
  std::vector<DType> dtypes;
  for (const DTypeTraits& each : kDTypeTraits) {
    if (has(each.dtype)) dtypes.push_back(each.dtype);
  }
  return dtypes;
}

}  // namespace gradiff
