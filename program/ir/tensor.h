#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "program/ir/dtype.h"

namespace gradiff {

using Shape = std::vector<int64_t>;

// Saturates instead of overflowing.
int64_t element_count(const Shape& shape);
std::optional<Shape> broadcast(const Shape& a, const Shape& b);
// "[4, 64]".
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t numel() const { return element_count(shape); }
  // A negative `dim` counts from the end. A scalar has size 1 along any dim, as in PyTorch.
  int64_t size(int64_t dim) const;
  bool operator==(const TensorType&) const = default;
};

// "f32[4, 64]".
std::string to_string(const TensorType& type);

enum class StorageId : uint32_t {};
enum class NodeId : uint32_t {};

// What is known about a tensor without running the program. The type is exact. The rest errs on
// the safe side, and only serves to keep generated programs valid.
struct Tensor : TensorType {
  StorageId storage{};
  // Shared by a tensor and its views, but not by `detach`: those whose history a write rewrites.
  StorageId family{};
  // Its place in the autograd graph, if it requires grad.
  std::optional<NodeId> node;
  bool leaf = true;
  bool view = false;
  bool contiguous = true;
  // Several elements may share memory.
  bool overlapping = false;
  // Autograd may refuse a write to it, or a write may or may not reach another tensor.
  bool read_only = false;
  bool inference = false;
  bool maybe_none = false;
  bool is_gradient = false;
  bool retains_grad = false;
  bool has_grad = false;
  // If not 0, the values are indices below this.
  int64_t index_bound = 0;
  // The dim along which no index repeats.
  std::optional<int> distinct_along;
  // No two elements are equal, short of a freak draw.
  bool tie_free = false;

  bool requires_grad() const { return node.has_value(); }
  const TensorType& type() const { return *this; }
};

}  // namespace gradiff
