#include "runtime/array.h"

#include <Eigen/Core>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace gradiff {
namespace {

// Calls `visit` with a value of the C++ type that holds this dtype.
template <class Visit>
auto with_element_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kBool:
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kI8:
      return visit(int8_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kI64:
      return visit(int64_t{});
    case DType::kF16:
      return visit(Eigen::half{});
    case DType::kBF16:
      return visit(Eigen::bfloat16{});
    case DType::kF32:
      return visit(float{});
    case DType::kF8E4M3:
    case DType::kF8E5M2:
    case DType::kC64:
    case DType::kC128:
      throw std::logic_error("an array holds float8 as bfloat16, and complex numbers as pairs");
    case DType::kF64:
      break;
  }
  return visit(double{});
}

}  // namespace

double Array::operator[](size_t index) const {
  return with_element_type(type.dtype, [&](auto element) {
    std::memcpy(static_cast<void*>(&element), &bytes[index * sizeof element], sizeof element);
    return static_cast<double>(element);
  });
}

bool Array::same_bits(const Array& other, size_t index) const {
  const size_t width = byte_size(type.dtype);
  return std::memcmp(&bytes[index * width], &other.bytes[index * width], width) == 0;
}

Shape Array::position(size_t index) const {
  Shape indices(type.shape.size());
  for (size_t dim = indices.size(); dim-- > 0;) {
    indices[dim] = static_cast<int64_t>(index % type.shape[dim]);
    index /= type.shape[dim];
  }
  return indices;
}

Array Array::from(TensorType type, std::span<const double> values) {
  Array array{std::move(type), {}};
  with_element_type(array.type.dtype, [&](auto element) {
    array.bytes.resize(values.size() * sizeof element);
    char* next = array.bytes.data();
    for (const double value : values) {
      element = static_cast<decltype(element)>(value);
      std::memcpy(std::exchange(next, next + sizeof element), &element, sizeof element);
    }
  });
  return array;
}

double round_to(DType dtype, double value) {
  return with_element_type(dtype, [&](auto element) {
    return static_cast<double>(static_cast<decltype(element)>(value));
  });
}

}  // namespace gradiff
