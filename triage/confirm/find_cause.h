#pragma once

// Experiments that decide whether a program's divergence has a known cause. Each experiment changes
// one thing and looks whether the divergence is still there.

#include <optional>
#include <string>

#include "triage/confirm/engines.h"
#include "triage/identify/known_causes.h"

namespace gradiff {

// A program that diverges, with its known cause if one has been found.
struct Diverging {
  Program program;
  Judgement judgement;
  std::optional<Cause> cause = {};

  const Divergence& divergence() const { return judgement.divergence.value(); }
  std::string cause_name() const { return cause ? cause->name : ""; }
};

// Returns `found` with its known cause filled in, if it has one. If the program still diverges once
// its backward autocast assumptions are made true, the corrected program is returned instead.
Diverging find_cause(Engines& engines, Engine& engine, Diverging found, const Target& target);

// Returns the known cause whose pattern matches the divergence, if any. This is cheaper than
// `find_cause`, which also reruns the program without its unused outputs and with its autocast
// assumption corrected.
std::optional<Cause> recognise_cause(Engines& engines, Engine& engine, const Program& program,
                                     const Judgement& judgement, const Target& target);

// Whether the program's autocast assumption may be false: a compiled function's backward may run
// under another autocast state than the one that `torch.compile` traced it under.
bool may_assume_falsely(const Program& program, Device device);

// Returns the known fault of eager PyTorch that explains the divergence, if there is one.
std::optional<Cause> recognise_eager_fault(Engines& engines, Engine& engine, const Program& program,
                                           const Judgement& judgement, const Target& target);

}  // namespace gradiff
