#pragma once

// Triage of one diverging program: confirm, reduce, explain, and write up a case for the caller to
// store. Each folder here includes only the folders before it in this list:
//
//   identify/  signatures, ids and known causes; runs no program
//   confirm/   judging in a fresh process, the first backend, and matching known causes
//   reduce/    shrinking a program while it fails in the same way
//   explain/   the experiments on the reduced program
//   store/     findings and campaign folders
//   report/    titles, explanations in words, repros, issue drafts and the HTML page
//   calls/     judging one captured call of a real model, and finding its origin and a workaround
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
  // If true, repro scripts also print whether PyTorch's own accuracy check,
  // `torch._dynamo.utils.same`, accepts the compiled result given a float64 reference.
  bool with_same = false;
  // If set, the names in the reduced program become x, f, out and so on.
  bool with_short_names = true;
  // If true, a program whose reduction was cut short still becomes a finding, although further
  // reduction could give it another id. If false, it is returned as `Unfinished`.
  bool keeps_unfinished = true;
  // If set, Ctrl-C after reduction has begun gives the smallest case so far and does not throw.
  bool keeps_interrupted = false;
  // `on_reduced` is called when reduction has ended and explaining begins. A caller that limits the
  // time of reductions can extend its deadline here, so that the explanation is not interrupted.
  std::function<void()> on_reduced = {};
};

// The outcome for a program that turned out, during reduction, to be another hit of the stored
// finding `id`.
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
