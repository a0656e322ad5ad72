#pragma once

#include "runtime/native/aot/passes.h"
#include "runtime/native/eager/tape.h"

namespace gradiff::native {

// Captures a whole backward pass when it runs, hooks and compiled graphs included. A capture is
// used again for a pass with the same structure and shapes.
class CompiledAutograd {
 public:
  using HookRunner = std::function<Term(const Hook&, const Term& gradient, const SweepRunner&)>;

  explicit CompiledAutograd(const CompilerOptions& options);
  ~CompiledAutograd();

  // As `Tape::run`, under the tape's present autocast.
  std::vector<Term> run(const Tape& tape, const Sweep& sweep, const Term& seed,
                        const HookRunner& run_hook);
  int captures() const;

 private:
  struct Structure;

  const CompilerOptions& options_;
  std::vector<std::pair<Structure, Graph>> cache_;
};

}  // namespace gradiff::native
