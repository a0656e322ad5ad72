#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "program/ir/tensor.h"

namespace gradiff {

// An Array holds a tensor's values on the host, contiguous and in the tensor's own dtype.
struct Array {
  TensorType type;
  std::string bytes;

  size_t size() const { return bytes.size() / byte_size(type.dtype); }
  double operator[](size_t index) const;
  // Whether the element at `index` has the same bits in this array and `other`, which must have the
  // same type.
  bool same_bits(const Array& other, size_t index) const;
  // Converts a flat index to one index for each dim, such as [3, 17].
  Shape position(size_t index) const;

  // Builds an array from doubles, rounding each to the nearest value of the dtype.
  static Array from(TensorType type, std::span<const double> values);
};

// Rounds to the nearest value of a floating dtype, with ties to even and overflow to infinity.
double round_to(DType dtype, double value);

}  // namespace gradiff
