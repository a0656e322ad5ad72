#include "program/ir/tensor.h"

#include <algorithm>
#include <limits>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) count = std::numeric_limits<int64_t>::max();
  }
  return count;
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  auto size = result.rbegin();
  for (auto other = b.rbegin(); other != b.rend(); ++other, ++size) {
    if (*size == 1) *size = *other;
    if (*other != 1 && *other != *size) return std::nullopt;
  }
  return result;
}

std::string to_string(const Shape& shape) {
  return "[" + join(map_to_vector(shape, [](int64_t size) { return std::to_string(size); })) + "]";
}

int64_t TensorType::size(int64_t dim) const {
  return shape.empty() ? 1 : shape.at(dim < 0 ? dim + rank() : dim);
}

std::string to_string(const TensorType& type) {
  return std::string(name_of(type.dtype)) + to_string(type.shape);
}

}  // namespace gradiff
