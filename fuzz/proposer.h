#pragma once

#include "fuzz/feedback.h"
#include "generators/features.h"
#include "program/spelling.h"
#include "support/rng.h"

namespace gradiff {

// Chooses what to compile. A candidate costs a thousandth of a compile, so it draws several and
// takes the one that adds most.
class Proposer {
 public:
  // Without `is_guided`, it takes the first.
  Proposer(const Selection& selection, const Target& target, const Feedback& feedback,
           bool is_guided);

  Program fresh(Rng& rng) const;
  // Many independent strands of ops in one graph, without the features that multiply their cost.
  Program packed(Rng& rng) const;
  // `donor` may be null.
  Program variant(const Program& parent, const Program* donor, Rng& rng) const;
  // One whose result the native engines find to depend on the precision of its backward.
  std::optional<Program> sensitive(Rng& rng) const;
  // From now on few programs assume falsely, and none is sensitive. Once that cause has been met,
  // each further hit costs a second compile and teaches nothing.
  void leave_false_assumptions();

 private:
  Program best_of(const std::function<Program()>& draw) const;

  Selection selection_;
  Selection packed_selection_;
  // Nothing if no such programs are wanted.
  std::optional<Selection> sensitive_selection_;
  const Feedback& feedback_;
  int candidates_;
};

}  // namespace gradiff
