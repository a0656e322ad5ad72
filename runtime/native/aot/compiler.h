#pragma once

#include <map>

#include "runtime/native/aot/compiled_autograd.h"
#include "runtime/native/aot/segment.h"

namespace gradiff::native {

// The native ahead-of-time (AOT) engine, which imitates `torch.compile`. It splits each compiled
// function at its graph breaks, runs each part as a compiled graph, and interprets the rest.
class CompilingInterpreter final : public Interpreter {
 public:
  CompilingInterpreter(const Program& program, Tape& tape, Frame globals, CompilerOptions options);

  int calls() const { return calls_; }
  int graphs_built() const { return graphs_built_ + compiled_autograd_.captures(); }

 private:
  void execute(const Statement& statement) override;
  void run_body(const Function& function) override;
  std::vector<RawTensor> run_backward(const BackwardPlan& plan, const RawTensor& seed) override;

  void run_in_segments(const Function& function, const Block& block);
  bool is_traceable(const Statement& statement) const;
  bool are_traceable(const Block& block) const;

  CompilerOptions options_;
  // Whether the program may look at the gradient of an intermediate tensor, as a hook does. Such a
  // gradient would be hidden inside a compiled graph, so each op then gets a graph of its own.
  bool observes_intermediates_ = false;
  bool has_compiled_autograd_flag_ = false;

  // Points to the outermost compiled function that is running, or is null outside compiled code.
  const Function* outermost_compiled_ = nullptr;
  // The autocast state at the call of the function that is being compiled. Backward graphs are
  // traced under this state, unless the program states another autocast assumption.
  Autocast caller_autocast_;
  // How many of the statements now being executed turn on compiled autograd, as a
  // `compiled_autograd` scope does. While this is above 0, backward passes are compiled.
  int compiled_autograd_depth_ = 0;

  std::map<const Statement*, Segment> segments_;
  CompiledAutograd compiled_autograd_{options_};
  int calls_ = 0;
  int graphs_built_ = 0;
};

}  // namespace gradiff::native
