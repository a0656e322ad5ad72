#pragma once

#include <map>

#include "runtime/native/aot/compiled_autograd.h"
#include "runtime/native/aot/segment.h"

namespace gradiff::native {

// The AOT engine. It splits compiled functions at graph breaks, runs each part as a compiled
// segment, and interprets the rest.
class CompilingInterpreter final : public Interpreter {
 public:
  CompilingInterpreter(const Program& program, Tape& tape, Frame globals, CompilerOptions options);

  int calls() const { return calls_; }
  int graphs_built() const { return graphs_built_ + compiled_autograd_.captures(); }

 private:
  void execute(const Statement& statement) override;
  void run_body(const Function& function) override;
  std::vector<Term> run_sweep(const Statement& statement, const Sweep& sweep,
                              const Term& seed) override;

  void run_in_segments(const Function& function, const Block& block);
  bool is_traceable(const Statement& statement) const;
  bool are_traceable(const Block& block) const;

  CompilerOptions options_;
  // Inside a graph no gradient can be observed, so in a program that may observe an intermediate
  // one, each op is a graph.
  bool observes_intermediates_ = false;
  bool has_compiled_autograd_flag_ = false;

  // The outermost compiled function that is running, and the autocast around the present frame.
  const Function* compiled_ = nullptr;
  Autocast around_;
  int compiled_autograd_depth_ = 0;

  std::map<const Statement*, Segment> segments_;
  CompiledAutograd compiled_autograd_{options_};
  int calls_ = 0;
  int graphs_built_ = 0;
};

}  // namespace gradiff::native
