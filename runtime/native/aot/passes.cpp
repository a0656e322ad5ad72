#include "runtime/native/aot/passes.h"

#include <optional>
#include <utility>
#include <vector>

namespace gradiff::native {
namespace {

using Node = Graph::Node;

// The optimizer visits each node once, after its operands. It may rewrite the node, or redirect the
// node's users to an equivalent earlier node.
class Optimizer {
 public:
  Optimizer(Graph& graph, const CompilerOptions& options)
      : graph_(graph),
        options_(options),
        replacements_(graph.nodes.size()),
        latest_user_(graph.nodes.size(), -1),
        previous_user_(graph.nodes.size(), -1) {}

  void run() {
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      Node& node = graph_.nodes[index];
      for (int& operand : node.operands) operand = replacements_[operand];
      if (options_.fuse_bias) fuse_bias(node);
      std::optional<int> replacement = planted_shortcut(node);
      if (!replacement) replacement = undone_cast(node);
      if (!replacement && options_.merge_subexpressions) replacement = earlier_duplicate(index);
      replacements_[index] = replacement.value_or(index);
    }
    for (int& output : graph_.outputs)
      output = output == Graph::kAbsent ? output : replacements_[output];
  }

 private:
  const Node& operand(const Node& node, size_t index) const {
    return graph_.nodes[node.operands[index]];
  }

  // If `node` casts a tensor back to the dtype from which it was just cast, returns the node of the
  // original tensor. Skipping a round trip through a narrower dtype changes values, so that is done
  // only if the option `elide_casts` is on.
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

  // Rewrites product(a, b) + broadcast(bias) to product(a, b, bias).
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

  // Returns an earlier node that computes the same value as the node at `index`, if there is one.
  // Duplicates have equal operands, so only the other users of the first operand are searched.
  std::optional<int> earlier_duplicate(int index) {
    const Node& node = graph_.nodes[index];
    if (node.operands.empty()) return std::nullopt;
    int& latest = latest_user_[node.operands[0]];
    for (int other = latest; other >= 0; other = previous_user_[other]) {
      if (are_duplicates(node, graph_.nodes[other])) return other;
    }
    previous_user_[index] = std::exchange(latest, index);
    return std::nullopt;
  }

  bool are_duplicates(const Node& a, const Node& b) const {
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
  std::vector<int> replacements_;
  std::vector<int> latest_user_;
  std::vector<int> previous_user_;
};

}  // namespace

void optimize(Graph& graph, const CompilerOptions& options) { Optimizer(graph, options).run(); }

}  // namespace gradiff::native
