#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "program/ir/dtype.h"

namespace gradiff {

using Shape = std::vector<int64_t>;

// The number of elements in a shape. It is the largest int64 if the product would overflow.
int64_t element_count(const Shape& shape);
std::optional<Shape> broadcast(const Shape& a, const Shape& b);
// Formats a shape as "[4, 64]".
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

// Formats a type as "f32[4, 64]".
std::string to_string(const TensorType& type);

enum class StorageId : uint32_t {};
enum class NodeId : uint32_t {};

// What is known about a tensor without running the program. The dtype and shape are exact. The
// other fields err on the safe side, and only serve to keep generated programs valid.
struct Tensor : TensorType {
  StorageId storage{};
  // An id that a tensor shares with its views, because a write to any of them changes the autograd
  // history of all. The result of `detach` shares its operand's storage but gets a new id here.
  StorageId family{};
  // The tensor's node in the autograd graph. Empty if the tensor does not require grad.
  std::optional<NodeId> node;
  bool leaf = true;
  bool view = false;
  bool contiguous = true;
  // Several elements of the tensor may share one memory location.
  bool overlapping = false;
  // A generated program must not write to the tensor, because autograd may refuse or because it is
  // unknown whether another tensor would see the write.
  bool read_only = false;
  bool inference = false;
  bool maybe_none = false;
  bool is_gradient = false;
  bool retains_grad = false;
  bool has_grad = false;
  // For a tensor of indices, an exclusive upper bound on its values. It is 0 if no bound is known.
  int64_t index_bound = 0;
  // The dim along which no index repeats, if the tensor holds indices and there is such a dim.
  std::optional<int> distinct_along;
  // The tensor's values are drawn from a continuous distribution, so two are almost never equal.
  bool tie_free = false;

  bool requires_grad() const { return node.has_value(); }
  const TensorType& type() const { return *this; }
};

}  // namespace gradiff
