#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

namespace gradiff {

enum class DType : uint8_t { kBool, kU8, kI8, kI16, kI32, kI64, kF16, kBF16, kF32, kF64 };

enum class Device : uint8_t { kCpu, kCuda };

std::string_view name_of(Device device);

// As `.prog` files spell it: "bf16".
std::string_view name_of(DType dtype);
// As PyTorch spells it, without "torch.": "bfloat16".
std::string_view torch_name(DType dtype);
// Accepts either spelling.
std::optional<DType> find_dtype(std::string_view name);

size_t byte_size(DType dtype);
constexpr bool is_float(DType dtype) { return dtype >= DType::kF16; }
constexpr bool is_half(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
// The gap above 1 and the smallest normal number of a floating dtype, as in `torch.finfo`.
double epsilon(DType dtype);
double smallest_normal(DType dtype);

// `torch.promote_types`.
DType promote(DType a, DType b);

class DTypes {
 public:
  constexpr DTypes(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= bit(dtype);
  }
  constexpr bool has(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  constexpr DTypes operator|(DTypes other) const {
    other.bits_ |= bits_;
    return other;
  }
  std::vector<DType> list() const;

 private:
  static constexpr unsigned bit(DType dtype) { return 1U << static_cast<unsigned>(dtype); }
  unsigned bits_ = 0;
};

inline constexpr DTypes kWideFloats{DType::kF32, DType::kF64};
inline constexpr DTypes kFloats = kWideFloats | DTypes{DType::kF16, DType::kBF16};
inline constexpr DTypes kIntegers{DType::kU8, DType::kI8, DType::kI16, DType::kI32, DType::kI64};
inline constexpr DTypes kBools{DType::kBool};
inline constexpr DTypes kNumbers = kFloats | kIntegers;
inline constexpr DTypes kAllDTypes = kNumbers | kBools;

}  // namespace gradiff
