#pragma once

// The second stage of triage shrinks a confirmed program, as far as the program keeps failing in
// the same way and with the same known cause or none.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "triage/confirm/confirm.h"

namespace gradiff {

struct ReductionOptions {
  // If set, the reduction also looks for a value for `Reduction::source`.
  bool seeks_source = false;
  // `on_progress` receives the op count of each candidate that is kept.
  std::function<void(int)> on_progress = {};
  // `is_known` tells whether a finding with an id is already stored. Reduction stops as soon as the
  // program's signature has such an id.
  std::function<bool(const std::string&)> is_known = {};
};

struct Reduction {
  Confirmed original;
  // The smallest program that was seen to fail like the original.
  Diverging smallest;
  // False if the reduction stopped before it had tried every simplification.
  bool complete = false;
  // The id of the stored finding that the program was reduced to, or empty.
  std::string duplicate_of = {};
  // A part of the reduced program that shows the bug earlier, as `SameFailure::source_of` finds it.
  std::optional<Program> source = {};
  double seconds = 0;
};

// Tries candidates on all of `workers` at once. An interruption after the first candidate does not
// throw, but gives an incomplete reduction.
Reduction reduce_confirmed(Engines& engines, std::span<const std::unique_ptr<Engine>> workers,
                           const Confirmed& confirmed, const ReductionOptions& options);

}  // namespace gradiff
