#pragma once

#include "triage/store/finding.h"

namespace gradiff {

struct InvestigationOptions {
  // Repros also show `torch._dynamo.utils.same` against float64.
  bool with_same = false;
  // Replaces the program's names with x0, t0 and so on.
  bool renumber = true;
  // Whether to write up a reduction that was cut short although its signature may still change.
  bool keeps_unfinished = true;
  // Whether Ctrl-C, once reduction has begun, gives the best case so far without another run.
  bool keeps_interrupted = false;
  // Whether to go on to a part of the reduced program that shows the bug nearer its source, so that
  // its several symptoms become one finding.
  bool seeks_source = false;
  // Whether attempts may run on Inductor's screen, where that shows the failure too.
  bool may_use_screen = true;
  // Told the op count of each candidate that is kept.
  std::function<void(int)> on_progress = {};
  // Called once reduction has ended. It must let the last few runs go through.
  std::function<void()> on_reduced = {};
  // Whether there is a finding of this id already. Reduction stops as soon as it gets to one.
  std::function<bool(const std::string&)> is_known = {};
};

namespace outcome {

// It did not diverge in a fresh process, but did this.
struct Flaky {
  Judgement judgement;
};

struct Duplicate {
  std::string id;
};

struct Unfinished {
  Program best;
};

}  // namespace outcome

using Investigation = std::variant<Case, outcome::Flaky, outcome::Duplicate, outcome::Unfinished>;

// Confirms a divergence in a fresh process, reduces it while it stays the same failure with the
// same known cause or none, and explains the result in another fresh process. Candidates are tried
// on all `engines` at once.
Investigation investigate(Engines& engines,
                          std::span<const std::unique_ptr<Engine>> reduction_engines,
                          const Program& program, const Target& target,
                          const InvestigationOptions& options);

}  // namespace gradiff
