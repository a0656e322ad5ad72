#pragma once

// The element types of tensors. Code asks for a dtype's traits and never relies on the enum's
// order, so a new dtype needs an enumerator and a row in `kDTypeTraits`.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

namespace gradiff {

enum class DType : uint8_t {
  kBool,
  kU8,
  kI8,
  kI16,
  kI32,
  kI64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kF8E4M3,
  kF8E5M2,
  kC64,
  kC128
};

enum class Device : uint8_t { kCpu, kCuda };

std::string_view name_of(Device device);

// When type promotion combines dtypes of two categories, the one that is later in this enum wins,
// whatever their widths. For example, int64 and float16 give float16. The float8 dtypes have a
// category of their own, because PyTorch stores and converts them but does no arithmetic on them.
enum class DTypeCategory : uint8_t { kBool, kInteger, kFloat8, kFloat, kComplex };

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  std::string_view torch_name;
  DTypeCategory category;
  size_t bytes;
  bool is_signed = true;
  double epsilon = 0;
  double smallest_normal = 0;
};

// Row N describes the enumerator with the value N, which dtype.cpp checks at compile time.
inline constexpr auto kDTypeTraits = std::to_array<DTypeTraits>({
    {DType::kBool, "bool", "bool", DTypeCategory::kBool, 1, false},
    {DType::kU8, "u8", "uint8", DTypeCategory::kInteger, 1, false},
    {DType::kI8, "i8", "int8", DTypeCategory::kInteger, 1},
    {DType::kI16, "i16", "int16", DTypeCategory::kInteger, 2},
    {DType::kI32, "i32", "int32", DTypeCategory::kInteger, 4},
    {DType::kI64, "i64", "int64", DTypeCategory::kInteger, 8},
    {DType::kF16, "f16", "float16", DTypeCategory::kFloat, 2, true, 0x1p-10, 0x1p-14},
    {DType::kBF16, "bf16", "bfloat16", DTypeCategory::kFloat, 2, true, 0x1p-7, 0x1p-126},
    {DType::kF32, "f32", "float32", DTypeCategory::kFloat, 4, true, 0x1p-23, 0x1p-126},
    {DType::kF64, "f64", "float64", DTypeCategory::kFloat, 8, true, 0x1p-52, 0x1p-1022},
    {DType::kF8E4M3, "f8e4m3", "float8_e4m3fn", DTypeCategory::kFloat8, 1, true, 0x1p-3, 0x1p-6},
    {DType::kF8E5M2, "f8e5m2", "float8_e5m2", DTypeCategory::kFloat8, 1, true, 0x1p-2, 0x1p-14},
    {DType::kC64, "c64", "complex64", DTypeCategory::kComplex, 8, true, 0x1p-23, 0x1p-126},
    {DType::kC128, "c128", "complex128", DTypeCategory::kComplex, 16, true, 0x1p-52, 0x1p-1022},
});

constexpr const DTypeTraits& traits_of(DType dtype) {
  return kDTypeTraits[static_cast<size_t>(dtype)];
}

// The dtype's name in `.prog` files, such as "bf16".
constexpr std::string_view name_of(DType dtype) { return traits_of(dtype).name; }

// The dtype's name in PyTorch without "torch.", such as "bfloat16".
constexpr std::string_view torch_name(DType dtype) { return traits_of(dtype).torch_name; }

// Finds a dtype by its name in `.prog` files or by its name in PyTorch.
std::optional<DType> find_dtype(std::string_view name);

constexpr size_t byte_size(DType dtype) { return traits_of(dtype).bytes; }
constexpr DTypeCategory category(DType dtype) { return traits_of(dtype).category; }
constexpr bool is_float(DType dtype) { return category(dtype) == DTypeCategory::kFloat; }
constexpr bool is_half(DType dtype) { return is_float(dtype) && byte_size(dtype) == 2; }
constexpr bool is_float8(DType dtype) { return category(dtype) == DTypeCategory::kFloat8; }
constexpr bool is_complex(DType dtype) { return category(dtype) == DTypeCategory::kComplex; }
// Whether a tensor of this dtype can require grad, which all but bools and integers can.
constexpr bool is_differentiable(DType dtype) { return category(dtype) > DTypeCategory::kInteger; }

// `to_real` gives the dtype of a complex number's parts, and leaves other dtypes as they are.
// `to_complex` gives the narrowest complex dtype that holds the values of `dtype`.
constexpr DType to_real(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::kC128 ? DType::kF64 : DType::kF32;
}
constexpr DType to_complex(DType dtype) {
  return to_real(dtype) == DType::kF64 ? DType::kC128 : DType::kC64;
}

// `epsilon` is the gap between 1 and the next larger number of a floating dtype, and
// `smallest_normal` is its smallest positive normal number, as in `torch.finfo`.
constexpr double epsilon(DType dtype) { return traits_of(dtype).epsilon; }
constexpr double smallest_normal(DType dtype) { return traits_of(dtype).smallest_normal; }

// The dtype that `torch.promote_types(a, b)` returns. PyTorch refuses to promote a float8 dtype,
// and the result is then meaningless.
DType promote(DType a, DType b);

// A set of dtypes.
class DTypes {
 public:
  constexpr DTypes(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= bit(dtype);
  }
  constexpr explicit DTypes(DTypeCategory wanted) {
    for (const DTypeTraits& each : kDTypeTraits) {
      if (each.category == wanted) bits_ |= bit(each.dtype);
    }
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
inline constexpr DTypes kFloats(DTypeCategory::kFloat);
inline constexpr DTypes kIntegers(DTypeCategory::kInteger);
inline constexpr DTypes kBools(DTypeCategory::kBool);
inline constexpr DTypes kNumbers = kFloats | kIntegers;
inline constexpr DTypes kFloat8s(DTypeCategory::kFloat8);
inline constexpr DTypes kComplexes(DTypeCategory::kComplex);
// The dtypes that most ops accept.
inline constexpr DTypes kCommonDTypes = kNumbers | kBools;
inline constexpr DTypes kCommonOrComplex = kCommonDTypes | kComplexes;
inline constexpr DTypes kAllDTypes = kCommonOrComplex | kFloat8s;

}  // namespace gradiff
