#pragma once

#include <vector>

#include "runtime/native/core/primitives.h"

namespace gradiff::native {

// Calls in an order in which they can run. Its inputs are its placeholders, in that order too.
struct Graph {
  // In `outputs`, a gradient that never exists.
  static constexpr int kAbsent = -1;

  struct Node {
    Call call;
    boost::container::static_vector<int, 3> operands = {};

    bool operator==(const Node&) const = default;
  };

  std::vector<Node> nodes;
  std::vector<int> outputs;

  // An input may be a gradient that does not exist. Then neither does what is computed from it,
  // since a backward is linear in its gradients.
  std::vector<Term> run(Executor& executor, std::span<const Term> inputs) const;
};

// Records calls instead of running them.
class Tracer final : public Executor {
 public:
  Term input(const Type& type) { return apply({Placeholder{}, type}, {}); }
  Term apply(const Call& call, const Operands& operands) override;
  // Ends the trace.
  Graph finish(const std::vector<Term>& outputs);

 private:
  Graph graph_;
};

}  // namespace gradiff::native
