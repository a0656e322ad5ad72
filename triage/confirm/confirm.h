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
  // `target` with the simplest backend that fails in the same way. Most bugs also show below
  // Inductor, where a compile costs about a tenth as much.
  Target simplest;
};

// A program that did not diverge in a fresh process, with the judgement that it got there.
struct Flaky {
  Judgement judgement;
};

std::variant<Confirmed, Flaky> confirm(Engines& engines, Engine& engine, const Program& program,
                                       const Target& target);

// Whether `judgement` shows the same failure as `original`. A NaN may turn into a wrong number
// while the bug stays the same, so that change is allowed: a wrong number is the better evidence.
bool is_same_failure(const Divergence& original, const Judgement& judgement);

}  // namespace gradiff
