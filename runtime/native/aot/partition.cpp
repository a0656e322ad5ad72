#include "runtime/native/aot/partition.h"

#include <algorithm>
#include <span>
#include <vector>

#include "support/containers.h"

namespace gradiff::native {
namespace {

// Returns a flag for each node, which says whether the nodes in `outputs` depend on it. A node for
// which `is_given` holds counts as an input, so its operands are not followed.
template <class IsGiven>
std::vector<bool> ancestors(const Graph& graph, std::span<const int> outputs, IsGiven is_given) {
  std::vector<bool> marked(graph.nodes.size());
  for (const int output : outputs) {
    if (output != Graph::kAbsent) marked[output] = true;
  }
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    if (!marked[index] || is_given(index)) continue;
    for (const int operand : graph.nodes[index].operands) marked[operand] = true;
  }
  return marked;
}

// Copies the part of `graph` that computes `outputs` from `inputs` into a graph of its own.
Graph extract(const Graph& graph, const std::vector<int>& inputs, std::span<const int> outputs) {
  Graph part;
  std::vector<int> copies(graph.nodes.size(), -1);
  part.nodes.reserve(graph.nodes.size());
  for (const int input : inputs) {
    copies[input] = static_cast<int>(part.nodes.size());
    part.nodes.push_back({{Placeholder{}, graph.nodes[input].call.result}});
  }
  const auto needed = ancestors(graph, outputs, [&](size_t index) { return copies[index] >= 0; });
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!needed[index] || copies[index] >= 0) continue;
    copies[index] = static_cast<int>(part.nodes.size());
    for (int& operand : part.nodes.emplace_back(graph.nodes[index]).operands)
      operand = copies[operand];
  }
  part.outputs = map_to_vector(
      outputs, [&](int node) { return node == Graph::kAbsent ? node : copies[node]; });
  return part;
}

std::vector<int> placeholders(const Graph& graph) {
  std::vector<int> found;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (graph.nodes[index].call.as<Placeholder>() != nullptr) found.push_back(index);
  }
  return found;
}

bool is_recomputed(const Call& call, CompilerOptions::Recompute policy) {
  using enum CompilerOptions::Recompute;
  if (call.as<Placeholder>() != nullptr) return false;
  if (call.as<Gather>() != nullptr || call.as<Reshape>() != nullptr || call.as<Ramp>() != nullptr)
    return true;
  const bool is_pointwise = call.as<Map>() != nullptr || call.as<Convert>() != nullptr;
  return policy == kAll || (policy == kPointwise && is_pointwise);
}

// If `faults` asks for it, corrupts the values that the forward graph saves for the backward pass,
// by swapping them or rounding them to bfloat16. They are the graph's last `saved` outputs.
void plant_saving_faults(Graph& forward, size_t saved, const Faults& faults) {
  const std::span kept = std::span(forward.outputs).last(saved);
  for (size_t index = 0, end = forward.nodes.size(); index < end; ++index) {
    const Graph::Node& node = forward.nodes[index];
    if (node.operands.size() < 2) continue;
    const auto left = std::ranges::find(kept, node.operands[0]);
    const auto right = std::ranges::find(kept, node.operands[1]);
    if (faults.has(Fault::kWrongSavedValue) && node.call.as<Product>() != nullptr &&
        left != kept.end() && right != kept.end() &&
        forward.nodes[*left].call.result == forward.nodes[*right].call.result) {
      std::iter_swap(left, right);
    }
    if (!faults.has(Fault::kNarrowSavedValue) || node.call.as<Convolution>() == nullptr) continue;
    for (const auto operand : {left, right}) {
      if (operand == kept.end()) continue;
      const Type type = forward.nodes[*operand].call.result;
      for (const DType dtype : {DType::kBF16, type.dtype}) {
        forward.nodes.push_back({{Convert{}, {dtype, type.shape}}, {*operand}});
        *operand = static_cast<int>(forward.nodes.size()) - 1;
      }
    }
  }
}

}  // namespace

Graph without_dead_code(const Graph& graph) {
  return extract(graph, placeholders(graph), graph.outputs);
}

Partition partition(const Graph& joint, size_t inputs, size_t results,
                    const CompilerOptions& options) {
  std::vector<int> primals = placeholders(joint);
  const std::vector<int> tangents(primals.begin() + static_cast<ptrdiff_t>(inputs), primals.end());
  primals.resize(inputs);
  const std::span gradients = std::span(joint.outputs).subspan(results);
  std::vector<int> outputs(joint.outputs.begin(), joint.outputs.end() - std::ssize(gradients));

  std::vector<bool> in_forward = ancestors(joint, outputs, [](size_t) { return false; });
  for (const int primal : primals) in_forward[primal] = true;
  const auto is_saved = [&](size_t index) {
    return in_forward[index] && !is_recomputed(joint.nodes[index].call, options.recompute);
  };
  const std::vector<bool> in_backward = ancestors(joint, gradients, is_saved);
  std::vector<int> saved;
  for (int index = 0; index < std::ssize(joint.nodes); ++index) {
    if (in_backward[index] && is_saved(index)) saved.push_back(index);
  }

  append(outputs, saved);
  Graph forward = extract(joint, primals, outputs);
  plant_saving_faults(forward, saved.size(), options.faults);
  append(saved, tangents);
  return {std::move(forward), extract(joint, saved, gradients)};
}

}  // namespace gradiff::native
