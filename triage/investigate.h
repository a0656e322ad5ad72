#pragma once

// Triage of one diverging program: confirm, reduce, explain, and write up a case for the caller to
// store. Each folder here includes only the folders before it in this list:
//
//   identify/  signatures, ids and known causes; runs no program
//   confirm/   judging in a fresh process, the first backend, and the experiments for known causes
//   reduce/    shrinking a program while it fails in the same way
//   explain/   the experiments on the reduced program
//   store/     findings and campaign folders
//   report/    titles, explanations in words, repros, issue drafts and the HTML page
//   scripts/   `gradiff check`, which judges and explains a user's script instead of a program

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>

#include "triage/confirm/confirm.h"
#include "triage/reduce/reduce_confirmed.h"
#include "triage/store/case.h"

namespace gradiff {

struct InvestigationOptions {
  ReductionOptions reduction = {};
  // If set, repros also print `torch._dynamo.utils.same` against float64.
  bool with_same = false;
  // If set, the names in the reduced program become x0, t0 and so on.
  bool renumber = true;
  // If set, a reduction that was cut short is written up, although its id could still change.
  bool keeps_unfinished = true;
  // If set, Ctrl-C after reduction has begun gives the smallest case so far and does not throw.
  bool keeps_interrupted = false;
  // `on_reduced` is called when reduction has ended. A caller that interrupts long reductions must
  // from then on leave time for the runs that explain the case.
  std::function<void()> on_reduced = {};
};

// A program that was reduced to the stored finding with this id.
struct Duplicate {
  std::string id;
};

// A reduction that was cut short, and that can be taken up again from `smallest`.
struct Unfinished {
  Program smallest;
};

using Investigation = std::variant<Case, Flaky, Duplicate, Unfinished>;

// Reduction uses all of `workers` at once, and the other stages use the first worker.
Investigation investigate(Engines& engines, std::span<const std::unique_ptr<Engine>> workers,
                          const Program& program, const Target& target,
                          const InvestigationOptions& options);

}  // namespace gradiff
