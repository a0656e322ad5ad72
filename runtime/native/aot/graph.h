#pragma once

#include <vector>

#include "runtime/native/core/primitives.h"

namespace gradiff::native {

// A graph lists calls of primitives in topological order. Its inputs are its Placeholder nodes, in
// the order in which they are listed.
struct Graph {
  // Stands in a graph's list of outputs, in place of a node's index, for a gradient that is always
  // `None`.
  static constexpr int kAbsent = -1;

  struct Node {
    Call call;
    boost::container::static_vector<int, 3> operands = {};

    bool operator==(const Node&) const = default;
  };

  std::vector<Node> nodes;
  std::vector<int> outputs;

  // Runs the graph and returns its outputs. A null input stands for a gradient that is `None`,
  // which acts as zero. A backward pass is linear in its gradients, so a node with a null operand
  // gives null, unless it adds two gradients.
  std::vector<RawTensor> run(Executor& executor, std::span<const RawTensor> inputs) const;
};

// A Tracer appends each call to a graph instead of running it.
class Tracer final : public Executor {
 public:
  RawTensor input(const Type& type) { return apply({Placeholder{}, type}, {}); }
  RawTensor apply(const Call& call, const Operands& operands) override;
  // Ends the trace, and returns the graph that computes `outputs`.
  Graph finish(const std::vector<RawTensor>& outputs);

 private:
  Graph graph_;
};

}  // namespace gradiff::native
