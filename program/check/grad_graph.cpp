#include "program/check/grad_graph.h"

#include <algorithm>

namespace gradiff {

StorageId GradGraph::new_storage() {
  const StorageId storage = next_storage();
  versions_.push_back(0);
  return storage;
}

void GradGraph::save(Node& node, const Tensor& tensor) const {
  node.saved.emplace_back(tensor.storage, versions_[static_cast<size_t>(tensor.storage)]);
}

bool GradGraph::is_intact(const Node& node) const {
  return !node.freed && std::ranges::all_of(node.saved, [&](const auto& saved) {
    return versions_[static_cast<size_t>(saved.first)] == saved.second;
  });
}

bool GradGraph::has_overwritten_tensor() const {
  return std::ranges::any_of(nodes_,
                             [&](const Node& node) { return !node.freed && !is_intact(node); });
}

NodeId GradGraph::add(Node node) {
  nodes_.push_back(std::move(node));
  return static_cast<NodeId>(nodes_.size() - 1);
}

std::vector<NodeId> GradGraph::reachable(NodeId root) const {
  std::vector<bool> seen(nodes_.size());
  std::vector<NodeId> found{root};
  for (size_t next = 0; next < found.size(); ++next) {
    for (const NodeId parent : (*this)[found[next]].parents) {
      if (seen[static_cast<size_t>(parent)]) continue;
      seen[static_cast<size_t>(parent)] = true;
      found.push_back(parent);
    }
  }
  return found;
}

}  // namespace gradiff
