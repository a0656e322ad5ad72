#include "runtime/native/core/raw_tensor.h"

#include "program/ir/limits.h"

namespace gradiff::native {

int count_of(const Dims& shape) {
  int64_t count = 1;
  for (const int size : shape) {
    count *= size;
    if (count <= 0) throw Unsupported("empty tensors");
    if (count > limits::kProgramElements) throw Unsupported("tensors this large");
  }
  return static_cast<int>(count);
}

Layout contiguous(const Dims& shape) {
  Layout layout{static_cast<int>(shape.size())};
  for (int dim = layout.rank - 1, stride = 1; dim >= 0; stride *= shape[dim--]) {
    layout.sizes[dim] = shape[dim];
    layout.strides[dim] = stride;
  }
  return layout;
}

Layout broadcasting(const Dims& from, const Dims& to) {
  Layout layout{static_cast<int>(to.size())};
  int stride = 1;
  for (size_t back = 1; back <= to.size(); ++back) {
    const int size = back <= from.size() ? from[from.size() - back] : 1;
    layout.sizes[to.size() - back] = to[to.size() - back];
    layout.strides[to.size() - back] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return layout;
}

Dims shape_of(const Layout& layout) {
  return {layout.sizes.begin(), layout.sizes.begin() + layout.rank};
}

}  // namespace gradiff::native
