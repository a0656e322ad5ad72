#include "runtime/native/aot/passes.h"

#include <numeric>

#include "support/containers.h"

namespace gradiff::native {
namespace {

using Node = Graph::Node;

// Visits each node once, after its operands, and may replace it or point its users elsewhere.
class Optimizer {
 public:
  Optimizer(Graph& graph, const CompilerOptions& options)
      : graph_(graph),
        options_(options),
        stand_ins_(graph.nodes.size()),
        latest_user_(graph.nodes.size(), -1),
        previous_user_(graph.nodes.size(), -1) {}

  void run() {
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      Node& node = graph_.nodes[index];
      for (int& operand : node.operands) operand = stand_ins_[operand];
      if (options_.fuse_bias) fuse_bias(node);
      std::optional<int> stand_in = planted_shortcut(node);
      if (!stand_in) stand_in = undone_cast(node);
      if (!stand_in && options_.merge_subexpressions) stand_in = earlier_twin(index);
      stand_ins_[index] = stand_in.value_or(index);
    }
    for (int& output : graph_.outputs)
      output = output == Graph::kAbsent ? output : stand_ins_[output];
  }

 private:
  const Node& operand(const Node& node, size_t index) const {
    return graph_.nodes[node.operands[index]];
  }

  // convert(convert(x)) becomes x. If the step between is narrower, that skips a rounding.
  std::optional<int> undone_cast(const Node& node) const {
    if (node.call.as<Convert>() == nullptr) return std::nullopt;
    const Node& between = operand(node, 0);
    if (between.call.as<Convert>() == nullptr) return std::nullopt;
    const DType dtype = node.call.result.dtype;
    const DType through = between.call.result.dtype;
    const bool allowed = options_.elide_casts || promote(dtype, through) == through;
    if (!allowed || operand(between, 0).call.result.dtype != dtype) return std::nullopt;
    return between.operands[0];
  }

  // product(a, b) + broadcast(bias) becomes product(a, b, bias).
  void fuse_bias(Node& node) const {
    const Map* sum = node.call.as<Map>();
    if (sum == nullptr || *sum != Map{kPlainSum} || node.operands.size() != 2) return;
    const Node& left = operand(node, 0);
    const Node& right = operand(node, 1);
    const Product* product = left.call.as<Product>();
    const Gather* gather = right.call.as<Gather>();
    if (product == nullptr || gather == nullptr || left.operands.size() != 2) return;
    const Dims& shape = node.call.result.shape;
    if (product->batch != 1 || shape.empty() || shape.back() != product->n ||
        count_of(operand(right, 0).call.result.shape) != product->n ||
        gather->layout != broadcasting({product->n}, shape)) {
      return;
    }
    const int bias = right.operands[0];
    node = left;
    if (!options_.faults.has(Fault::kDroppedBias)) node.operands.push_back(bias);
  }

  // Twins have one first operand, so only its users are compared.
  std::optional<int> earlier_twin(int index) {
    const Node& node = graph_.nodes[index];
    if (node.operands.empty()) return std::nullopt;
    int& latest = latest_user_[node.operands[0]];
    for (int other = latest; other >= 0; other = previous_user_[other]) {
      if (are_twins(node, graph_.nodes[other])) return other;
    }
    previous_user_[index] = std::exchange(latest, index);
    return std::nullopt;
  }

  bool are_twins(const Node& a, const Node& b) const {
    if (a.operands != b.operands) return false;
    const Map* first = a.call.as<Map>();
    const Map* second = b.call.as<Map>();
    if (first != nullptr && second != nullptr && options_.faults.has(Fault::kMergedConstants)) {
      return first->function == second->function && first->part == second->part &&
             first->a == second->a;
    }
    return a == b;
  }

  std::optional<int> planted_shortcut(const Node& node) const {
    const Faults& faults = options_.faults;
    const Gather* gather = node.call.as<Gather>();
    if (gather == nullptr || !faults.has(Fault::kSkippedTranspose)) return std::nullopt;
    const int side = gather->layout.sizes[0];
    const bool skipped = gather->layout == Layout{2, {side, side}, {1, side}} &&
                         operand(node, 0).call.result == node.call.result;
    return skipped ? std::optional(node.operands[0]) : std::nullopt;
  }

  Graph& graph_;
  const CompilerOptions& options_;
  std::vector<int> stand_ins_;
  std::vector<int> latest_user_;
  std::vector<int> previous_user_;
};

// Marks what `outputs` are computed from, going no further than nodes for which `is_given` holds.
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

// The part of `graph` that computes `outputs` from `inputs`.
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

// `forward` ends with the values in `saved`.
void plant_saving_faults(Graph& forward, size_t saved, const Faults& faults) {
  const std::span kept = std::span(forward.outputs).last(saved);
  for (size_t index = 0, end = forward.nodes.size(); index < end; ++index) {
    const Node& node = forward.nodes[index];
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

CompilerOptions compiler_options(const Program& program, Faults faults) {
  using enum CompilerOptions::Recompute;
  CompilerOptions options{.faults = faults};
  for (const Statement& config : program.declarations) {
    if (!config.is("config")) continue;
    if (config["cse"] == false) options.merge_subexpressions = false;
    if (config["emulate_precision_casts"] == true) options.elide_casts = false;
    if (config["epilogue_fusion"] == false) options.fuse_bias = false;
    const Value& budget = config["activation_memory_budget"];
    const double kept = budget.is_number() ? budget.number() : 1;
    if (config["aggressive_recomputation"] == true || kept < 1) options.recompute = kPointwise;
    if (kept == 0) options.recompute = kAll;
  }
  return options;
}

void optimize(Graph& graph, const CompilerOptions& options) { Optimizer(graph, options).run(); }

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
