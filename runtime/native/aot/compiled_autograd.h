#pragma once

#include "runtime/native/aot/options.h"
#include "runtime/native/eager/tape.h"

namespace gradiff::native {

// Imitates PyTorch's compiled autograd. It captures a whole backward pass as one graph, including
// hooks and the backward of compiled functions. It reuses that graph for later passes that have the
// same structure and shapes.
class CompiledAutograd {
 public:
  using HookRunner =
      std::function<RawTensor(const Hook&, const RawTensor& gradient, const BackwardRunner&)>;

  explicit CompiledAutograd(const CompilerOptions& options);
  ~CompiledAutograd();

  // Runs the backward pass `plan` as one compiled graph, under the tape's current autocast state.
  // Returns the gradients of the tensors in `plan.sinks`, in that order.
  std::vector<RawTensor> run(const Tape& tape, const BackwardPlan& plan, const RawTensor& seed,
                             const HookRunner& run_hook);
  int captures() const;

 private:
  struct Structure;

  const CompilerOptions& options_;
  std::vector<std::pair<Structure, Graph>> cache_;
};

}  // namespace gradiff::native
