#pragma once

#include <boost/container/static_vector.hpp>

#include "runtime/native/core/kernels.h"

namespace gradiff::native {

using Dims = boost::container::static_vector<int, kMostDims>;

// Throws Unsupported for none, and for more than an index can count.
int count_of(const Dims& shape);
Layout contiguous(const Dims& shape);
// Reads a tensor of shape `from` as if it had been broadcast to `to`.
Layout broadcasting(const Dims& from, const Dims& to);
Dims shape_of(const Layout& layout);

struct Type {
  DType dtype = DType::kF32;
  Dims shape;

  bool operator==(const Type&) const = default;
};

// A contiguous tensor that never changes: values on a device or, while tracing, a graph's node.
// Bools and indices are held as floats.
struct TermData : Type {
  Buffer buffer = {};
  int node = -1;
};

// Null stands for a gradient that does not exist.
using Term = std::shared_ptr<const TermData>;

inline Term make_term(const Type& type, Buffer buffer, int node = -1) {
  return std::make_shared<TermData>(TermData{type, std::move(buffer), node});
}

using Operands = boost::container::static_vector<Term, 3>;

}  // namespace gradiff::native
