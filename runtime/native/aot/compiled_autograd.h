#pragma once

#include "runtime/native/aot/options.h"
#include "runtime/native/eager/tape.h"

namespace gradiff::native {

// Imitates PyTorch's compiled autograd. It captures a whole backward pass as one graph, hooks and
// compiled segments included, and reuses that graph for passes with equal structure and shapes.
class CompiledAutograd {
 public:
  using HookRunner =
      std::function<RawTensor(const Hook&, const RawTensor& gradient, const BackwardRunner&)>;

  explicit CompiledAutograd(const CompilerOptions& options);
  ~CompiledAutograd();

  // Returns one gradient for each of the plan's sinks, computed under the tape's current autocast.
  std::vector<RawTensor> run(const Tape& tape, const BackwardPlan& plan, const RawTensor& seed,
                             const HookRunner& run_hook);
  int captures() const;

 private:
  struct Structure;

  const CompilerOptions& options_;
  std::vector<std::pair<Structure, Graph>> cache_;
};

}  // namespace gradiff::native
