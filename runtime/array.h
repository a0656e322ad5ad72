#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "program/ir/tensor.h"

namespace gradiff {

// A tensor's values, contiguous and in its own dtype.
struct Array {
  TensorType type;
  std::string bytes;

  size_t size() const { return bytes.size() / byte_size(type.dtype); }
  double operator[](size_t index) const;
  // Whether the element has the same bits in both, which must have one type.
  bool same_bits(const Array& other, size_t index) const;
  // The position of a flat index: "[3, 17]".
  Shape position(size_t index) const;

  // Rounds each value to the nearest of the dtype.
  static Array from(TensorType type, std::span<const double> values);
};

// The nearest value of a floating dtype, with ties to even and overflow to infinity.
double round_to(DType dtype, double value);

}  // namespace gradiff
