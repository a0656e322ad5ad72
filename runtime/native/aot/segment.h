#pragma once

#include "runtime/native/aot/options.h"
#include "runtime/native/eager/interpreter.h"

namespace gradiff::native {

// A segment is a run of statements between two graph breaks, with the graphs compiled for it so
// far.
class Segment {
 public:
  // `statements` must be consecutive statements of `function`. They may be inside a nested scope.
  Segment(const Program& program, const Function& function, std::span<const Statement> statements,
          const CompilerOptions& options);
  ~Segment();

  // Runs the segment's statements as a compiled graph, and defines their results in `caller`. If no
  // cached graph fits the inputs and modes, it first traces a new one, whose backward pass assumes
  // the autocast state `assumed`. Returns whether it traced a new graph.
  bool run(Interpreter& caller, Tape& tape, Autocast assumed);

 private:
  struct Guards;
  struct Artifact;

  Guards guards_for(const std::vector<Object>& inputs, const Tape& tape, Autocast assumed) const;
  Artifact compile(const std::vector<Object>& inputs, const Tape& tape, Autocast assumed) const;
  void launch(const Artifact& artifact, const std::vector<Object>& inputs, Interpreter& caller,
              Tape& tape) const;

  const Program& program_;
  std::span<const Statement> statements_;
  const CompilerOptions& options_;
  // The variables that the segment reads but does not define. The first `free_inputs_` of them
  // appear in its own statements, and the rest are globals that are read by functions that it
  // calls.
  std::vector<Name> inputs_;
  size_t free_inputs_ = 0;
  // The variables that this segment defines and that the enclosing function returns or reads
  // outside the segment.
  std::vector<const Name*> outputs_;
  std::vector<std::pair<Guards, Artifact>> cache_;
};

}  // namespace gradiff::native
