#pragma once

#include "runtime/native/aot/options.h"
#include "runtime/native/eager/interpreter.h"

namespace gradiff::native {

// A segment is a run of statements between two graph breaks, with the graphs compiled for it so
// far.
class Segment {
 public:
  // `statements` must be consecutive statements of `function`, at any depth.
  Segment(const Program& program, const Function& function, std::span<const Statement> statements,
          const CompilerOptions& options);
  ~Segment();

  // Runs the statements as a compiled graph, and binds their results in `caller`. Unless the guards
  // of an earlier trace hold, it first traces them, with their backward under the `assumed`
  // autocast. Returns whether it traced.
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
  // The names that the segment reads. The first `free_inputs_` are its own free names, and the rest
  // are the globals of the functions that it calls.
  std::vector<Name> inputs_;
  size_t free_inputs_ = 0;
  // The names that the segment defines and the rest of its function reads or returns.
  std::vector<const Name*> outputs_;
  std::vector<std::pair<Guards, Artifact>> cache_;
};

}  // namespace gradiff::native
