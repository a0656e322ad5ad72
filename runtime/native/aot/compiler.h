#pragma once

#include <map>

#include "runtime/native/aot/compiled_autograd.h"
#include "runtime/native/aot/segment.h"

namespace gradiff::native {

// The native AOT engine. It splits each compiled function at its graph breaks, runs the parts as
// compiled segments, and interprets everything else.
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
  // A gradient inside a compiled graph cannot be observed. If the program may observe an
  // intermediate tensor's gradient, each op is therefore compiled as a graph of its own.
  bool observes_intermediates_ = false;
  bool has_compiled_autograd_flag_ = false;

  // Points to the outermost compiled function that is running, or is null outside compiled code.
  const Function* outermost_compiled_ = nullptr;
  // The autocast that was active when the current compiled frame was called.
  Autocast caller_autocast_;
  // Counts the running statements that ask for compiled autograd.
  int compiled_autograd_depth_ = 0;

  std::map<const Statement*, Segment> segments_;
  CompiledAutograd compiled_autograd_{options_};
  int calls_ = 0;
  int graphs_built_ = 0;
};

}  // namespace gradiff::native
