#pragma once

// The second stage of triage shrinks a confirmed program. Each smaller program must keep the
// original's symptom, and must have the original's known cause, or none if the original had none.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "triage/confirm/confirm.h"

namespace gradiff {

struct ReductionOptions {
  // If true, the reduction also looks for a smaller program that shows an earlier symptom of the
  // same bug, and puts it into `Reduction::source`.
  bool seeks_source = false;
  // If true, a program that was found on Inductor or on a third party's backend is reduced with
  // `Effort::kQuick`.
  bool saves_compiles = false;
  // `on_progress` is called with the new number of ops each time that the reducer simplifies the
  // program.
  std::function<void(int)> on_progress = {};
  // `duplicate_of` gets the shrinking program, a target that shows its divergence, and the id that
  // it would get without a known cause. It returns the id of the stored finding that the program
  // repeats, which stops the reduction, or else "".
  std::function<std::string(const Diverging&, const Target&, const std::string&)> duplicate_of = {};
};

struct Reduction {
  Confirmed original;
  // The smallest program that was seen to fail like the original.
  Diverging smallest;
  // False if the reduction stopped before it had tried every simplification.
  bool complete = false;
  // If the program shrank to a duplicate of a stored finding, this is that finding's id. Otherwise
  // it is empty.
  std::string duplicate_of = {};
  // A still smaller program that shows an earlier symptom of the same bug, such as the wrong dtype
  // that leads to a wrong value. `SameFailure::source_of` finds it.
  std::optional<Program> source = {};
  double seconds = 0;
};

// Shrinks the confirmed program, testing smaller programs on all of `workers` in parallel. If it is
// interrupted once shrinking has begun, it does not throw, but returns the smallest program so far
// with `complete` set to false.
Reduction reduce_confirmed(Engines& engines, std::span<const std::unique_ptr<Engine>> workers,
                           const Confirmed& confirmed, const ReductionOptions& options);

}  // namespace gradiff
