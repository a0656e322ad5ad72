#pragma once

#include "fuzz/search/interactions.h"
#include "generators/selection.h"
#include "program/ir/program.h"
#include "program/target/target.h"
#include "support/rng.h"

namespace gradiff {

// Chooses what one backend compiles. A candidate costs a thousandth of a compile, so it draws
// several and takes the one with the least familiar interactions for its cost.
class Proposer {
 public:
  // Without `is_guided`, it takes the first.
  Proposer(const Selection& selection, const Target& target, bool is_guided);

  Program fresh(Rng& rng) const;
  // Many independent strands of ops in one graph, without the features that multiply their cost.
  Program batched(Rng& rng) const;
  // `donor` may be null.
  Program variant(const Program& parent, const Program* donor, Rng& rng) const;
  // One whose result the native engines find to depend on the precision of its backward.
  std::optional<Program> sensitive(Rng& rng) const;
  // To be told of each program that the backend has compiled.
  void note(const Program& program, bool diverged);
  // From now on few programs assume falsely, and none is sensitive. Once that cause has been met,
  // each further hit costs a second compile and teaches nothing.
  void leave_false_assumptions();

 private:
  enum class Aim : uint8_t { kOps, kConstructs };

  Program best_of(Aim aim, const std::function<Program()>& draw) const;

  Selection selection_;
  Selection batched_selection_;
  // Nothing if no such programs are wanted.
  std::optional<Selection> sensitive_selection_;
  Familiarity familiarity_;
  int candidates_;
  double graph_cost_;
};

}  // namespace gradiff
