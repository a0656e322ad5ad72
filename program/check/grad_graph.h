#pragma once

#include <utility>
#include <vector>

#include "program/check/context.h"
#include "program/language/op.h"

namespace gradiff {

// A cautious model of autograd's graph and version counters. It tells which backward calls will
// work, and under which autocast each part of a compiled function is differentiated.
class GradGraph {
 public:
  struct Node {
    std::vector<NodeId> parents = {};
    // The op that made the node. Null for a leaf, and for a node that stands for a whole function.
    const Op* op = nullptr;
    DType dtype = DType::kF32;
    Context context = {};
    // The storages that the node's backward reads, each with the version that it must still have.
    std::vector<std::pair<StorageId, int>> saved = {};
    bool freed = false;
    bool once_differentiable = false;
    // Only `backward()` without `inputs` may pass through the node, as with a reentrant checkpoint.
    bool plain_backward_only = false;
  };

  StorageId new_storage();
  StorageId next_storage() const { return static_cast<StorageId>(versions_.size()); }
  void write(StorageId storage) { ++versions_[static_cast<size_t>(storage)]; }
  void save(Node& node, const Tensor& tensor) const;
  // Whether the node's saved tensors have been neither freed nor overwritten.
  bool is_intact(const Node& node) const;

  // Whether some tensor has been written to since a node that is not yet freed saved it.
  bool has_overwritten_tensor() const;

  NodeId add(Node node);
  Node& operator[](NodeId id) { return nodes_[static_cast<size_t>(id)]; }
  const Node& operator[](NodeId id) const { return nodes_[static_cast<size_t>(id)]; }
  // Lists `root` and every node that a gradient flows to from `root`.
  std::vector<NodeId> reachable(NodeId root) const;

 private:
  std::vector<Node> nodes_;
  std::vector<int> versions_;
};

}  // namespace gradiff
