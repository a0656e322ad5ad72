#pragma once

// Generates and mutates programs for one backend, and picks the most promising ones to run.

#include <functional>
#include <optional>

#include "fuzz/feedback/signal_counts.h"
#include "fuzz/search/repeats.h"
#include "generators/generate.h"
#include "generators/selection.h"
#include "program/ir/program.h"
#include "program/target/target.h"
#include "support/rng.h"

namespace gradiff {

// Makes the next program to run on one backend. Generating a program takes a thousandth of the time
// of compiling it, so a proposer makes several candidates. It returns the one with the best ratio
// of novelty (rarely seen combinations of ops or constructs) to estimated compile time.
class Proposer {
 public:
  // If `is_guided` is false (`--unguided`), the proposer returns the first program that it makes,
  // instead of the best of several. Programs that `repeats` expects to show an old finding are
  // passed over. It may be null, and must otherwise outlive the proposer.
  Proposer(const Selection& selection, const Target& target, bool is_guided,
           const Repeats* repeats = nullptr);

  Generated fresh(Rng& rng) const;
  // Generates many independent subgraphs in one graph, without the features that slow a compile.
  Generated batched(Rng& rng) const;
  // Mutates `parent`, or splices `donor` into it. With a null `donor`, it always mutates.
  Generated variant(const Program& parent, const Program* donor, Rng& rng) const;
  // Looks for a program whose gradients really change under a false autocast assumption, by trying
  // candidates on the fast native engines. Returns nothing if no candidate's gradients change, or
  // if this search is turned off for the backend.
  std::optional<Program> sensitive(Rng& rng) const;
  // Returns a few programs for eager to reject, or none, as often as the feature `rejected` says.
  std::vector<Program> rejected(Rng& rng) const;
  // Records the ops and constructs of a program that has run, so that similar programs are less
  // likely to be proposed.
  void note(const Program& program, bool diverged);
  // From now on, rarely proposes programs with a false autocast assumption. Once a campaign has
  // found that known cause, each further hit costs a second compile and shows nothing new.
  void leave_false_assumptions();

 private:
  Generated best_of(int candidates, SignalUse ranking, Rng& rng,
                    const std::function<Generated()>& draw) const;

  Selection selection_;
  Selection batched_selection_;
  // The ops and features from which `sensitive()` generates programs with a false autocast
  // assumption. Empty if that search is turned off.
  std::optional<Selection> sensitive_selection_;
  const Repeats* repeats_;
  SignalCounts signal_counts_;
  int candidates_;
  double graph_cost_;
};

}  // namespace gradiff
