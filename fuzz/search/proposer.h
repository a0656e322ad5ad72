#pragma once

// Makes the programs that one backend compiles.

#include <functional>
#include <optional>

#include "fuzz/feedback/signal_counts.h"
#include "generators/selection.h"
#include "program/ir/program.h"
#include "program/target/target.h"
#include "support/rng.h"

namespace gradiff {

// Generating a program costs a thousandth of compiling one. So a proposer draws several candidates,
// and returns the one whose signals are rarest in proportion to its cost of compiling.
class Proposer {
 public:
  // A proposer that is not guided returns its first candidate without ranking.
  Proposer(const Selection& selection, const Target& target, bool is_guided);

  Program fresh(Rng& rng) const;
  // Generates many independent subgraphs in one graph, without the features that slow a compile.
  Program batched(Rng& rng) const;
  // Mutates `parent`, or splices `donor` into it. With a null `donor`, it always mutates.
  Program variant(const Program& parent, const Program* donor, Rng& rng) const;
  // Seeks a program whose gradients, on the native engines, change if the compiler assumes the
  // wrong autocast for the backward pass. The result is empty if none is found or wanted.
  std::optional<Program> sensitive(Rng& rng) const;
  // Counts the signals of a program that has run, so that similar candidates rank lower.
  void note(const Program& program, bool diverged);
  // Makes programs with a false assumption about their backward's autocast rare. Once a campaign
  // has found that cause, each further hit costs a second compile and shows nothing new.
  void leave_false_assumptions();

 private:
  Program best_of(SignalUse ranking, const std::function<Program()>& draw) const;

  Selection selection_;
  Selection batched_selection_;
  // The selection that `sensitive` draws from. It is empty if no sensitive programs are wanted.
  std::optional<Selection> sensitive_selection_;
  SignalCounts signal_counts_;
  int candidates_;
  double graph_cost_;
};

}  // namespace gradiff
