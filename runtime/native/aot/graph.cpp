#include "runtime/native/aot/graph.h"

#include <algorithm>

#include "support/containers.h"

namespace gradiff::native {

std::vector<RawTensor> Graph::run(Executor& executor, std::span<const RawTensor> inputs) const {
  std::vector<RawTensor> values;
  values.reserve(nodes.size());
  auto input = inputs.begin();
  for (const Node& node : nodes) {
    Operands operands;
    for (const int operand : node.operands) operands.push_back(values[operand]);
    if (node.call.as<Placeholder>() != nullptr) {
      values.push_back(*input++);
    } else if (node.call.as<Accumulate>() != nullptr) {
      values.push_back(executor.accumulate(operands[0], operands[1]));
    } else {
      values.push_back(contains(operands, nullptr) ? nullptr : executor.apply(node.call, operands));
    }
  }
  return map_to_vector(outputs, [&](int node) { return node == kAbsent ? nullptr : values[node]; });
}

RawTensor Tracer::apply(const Call& call, const Operands& operands) {
  Graph::Node& node = graph_.nodes.emplace_back(Graph::Node{call});
  for (const RawTensor& operand : operands) node.operands.push_back(operand->node);
  return make_raw_tensor(call.result, Buffer{}, static_cast<int>(graph_.nodes.size()) - 1);
}

Graph Tracer::finish(const std::vector<RawTensor>& outputs) {
  graph_.outputs =
      map_to_vector(outputs, [](const RawTensor& raw) { return raw ? raw->node : Graph::kAbsent; });
  return std::move(graph_);
}

}  // namespace gradiff::native
