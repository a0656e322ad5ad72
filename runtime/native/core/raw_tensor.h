#pragma once

// Tensors without autograd state, and their shapes and layouts.

#include <boost/container/static_vector.hpp>

#include "runtime/native/core/kernels.h"

namespace gradiff::native {

using Dims = boost::container::static_vector<int, kMaxDims>;

// Returns the number of elements in a shape. Throws Unsupported if that is 0 or more than
// `limits::kProgramElements`.
int count_of(const Dims& shape);
Layout contiguous(const Dims& shape);
// Returns the layout that reads a tensor of shape `from` as if it had been broadcast to `to`.
Layout broadcasting(const Dims& from, const Dims& to);
Dims shape_of(const Layout& layout);

struct Type {
  DType dtype = DType::kF32;
  Dims shape;

  bool operator==(const Type&) const = default;
};

// An immutable, contiguous tensor. It holds values on a device or, while tracing, the index of a
// graph's node. Bools and indices are stored as floats.
struct RawTensorData : Type {
  Buffer buffer = {};
  int node = -1;
};

// A null RawTensor stands for a gradient that is `None`.
using RawTensor = std::shared_ptr<const RawTensorData>;

inline RawTensor make_raw_tensor(const Type& type, Buffer buffer, int node = -1) {
  return std::make_shared<RawTensorData>(RawTensorData{type, std::move(buffer), node});
}

using Operands = boost::container::static_vector<RawTensor, 3>;

}  // namespace gradiff::native
