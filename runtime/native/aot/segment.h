#pragma once

#include "runtime/native/aot/passes.h"
#include "runtime/native/eager/interpreter.h"

namespace gradiff::native {

// A run of statements between graph breaks, with the artifacts compiled for it so far.
class Segment {
 public:
  // `statements` lie somewhere in `function`.
  Segment(const Program& program, const Function& function, std::span<const Statement> statements,
          const CompilerOptions& options);
  ~Segment();

  // Does what `caller` would have done by interpreting the statements. It traces them, and their
  // backward under the `assumed` autocast, unless an earlier trace's guards hold. True if it
  // traced.
  bool run(Interpreter& caller, Tape& tape, Autocast assumed);

 private:
  struct Guards;
  struct Artifact;

  Guards guards_for(const std::vector<Bound>& inputs, const Tape& tape, Autocast assumed) const;
  Artifact compile(const std::vector<Bound>& inputs, const Tape& tape, Autocast assumed) const;
  void launch(const Artifact& artifact, const std::vector<Bound>& inputs, Interpreter& caller,
              Tape& tape) const;

  const Program& program_;
  std::span<const Statement> statements_;
  const CompilerOptions& options_;
  // The names that it reads: its own free ones, then the globals of the functions that it calls.
  std::vector<Name> inputs_;
  size_t free_inputs_ = 0;
  // Those that it defines and something else reads.
  std::vector<const Name*> outputs_;
  std::vector<std::pair<Guards, Artifact>> cache_;
};

}  // namespace gradiff::native
