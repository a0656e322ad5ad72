#pragma once

// The first stage of triage repeats a divergence in a fresh process, looks for a known cause, and
// finds the simplest backend that shows the divergence.

#include <variant>

#include "triage/confirm/find_cause.h"

namespace gradiff {

struct Confirmed {
  Diverging found;
  // The target on which the divergence was reported.
  Target target;
  // A copy of `target` whose backend is the simplest one that shows the same symptom. Most bugs
  // also show on a backend simpler than Inductor, which compiles about ten times as fast.
  Target simplest;
};

// A program that did not diverge in a fresh process, with the judgement that it got there.
struct Flaky {
  Judgement judgement;
};

std::variant<Confirmed, Flaky> confirm(Engines& engines, Engine& engine, const Program& program,
                                       const Target& target);

}  // namespace gradiff
