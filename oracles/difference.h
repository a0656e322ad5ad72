#pragma once

// One tensor whose values differ between the eager and the compiled run, and what the float64 runs
// have shown about that tensor so far.

#include <optional>
#include <string>

#include "oracles/envelope.h"
#include "runtime/observations.h"

namespace gradiff {

struct Difference {
  size_t step;
  const TensorObservation* eager;
  const TensorObservation* compiled;
  Envelope envelope;
  // The result of testing the compiled values against the rounding envelope. Empty until float64
  // runs have been made and that test has been done.
  std::optional<Assessment> assessment = {};
  // True if a second eager run gave this tensor other values than the first, so that there is no
  // reliable eager result to compare the compiled one with.
  bool unrepeatable = false;
  // If this tensor depends on an op whose rounding the float64 runs cannot model, this is the op's
  // name. Otherwise it is empty.
  std::string unfollowed = {};

  bool is_outside() const { return assessment && assessment->fit != Assessment::Fit::kInside; }
  bool needs_more_runs() const {
    return unfollowed.empty() && (is_outside() || (assessment && assessment->is_ill_conditioned));
  }
  // Whether the values are so far outside the envelope that more float64 runs, which widen it only
  // slowly, would not bring them inside.
  bool is_far_outside() const;
  // Whether this is a Python value or a tensor left in a script's globals. Such a value may hold a
  // time or a process id, so the comparison ignores it if it differs between two eager runs.
  bool is_incidental() const { return eager->role == Role::kLeftover || eager->is_python(); }
  // Whether the compiled values are inside the envelope only because eager is far from float64 too.
  // An envelope is always made wide enough to include the eager values.
  bool is_excused_by_eager_error() const;
  // Whether eager's relative error against float64 is over 10%. Rounding can cause that, but so can
  // inputs that change from run to run, and in that case the envelope is meaningless.
  bool has_large_eager_error() const;
  // Whether the eager and the compiled values are both far from the float64 runs, although those
  // runs agree closely with each other. The float64 runs then did not reproduce the real
  // computation.
  bool is_not_reproduced() const;

  // Returns the norm of the difference, relative to that of eager's values. It needs no float64
  // run.
  double relative_distance() const;
  // Returns the error measurements to report for this tensor, with its label and, for a Python
  // value, the text that each run printed.
  Figures figures() const;
};

}  // namespace gradiff
