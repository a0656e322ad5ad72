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
  // Empty until the envelope has runs and the compiled values have been tested against it.
  std::optional<Assessment> assessment = {};
  // True if a second eager run gave other values, which leaves nothing to compare with.
  bool unrepeatable = false;
  // The name of an op that this tensor depends on and whose rounding the float64 runs cannot model.
  std::string unfollowed = {};

  bool is_outside() const { return assessment && assessment->fit != Assessment::Fit::kInside; }
  bool needs_more_runs() const {
    return unfollowed.empty() && (is_outside() || (assessment && assessment->is_ill_conditioned));
  }
  // A Python value or a script's global may be a time or a process id, so the comparison ignores
  // such a value if eager does not repeat it.
  bool is_incidental() const { return eager->role == Role::kLeftover || eager->is_python(); }
  // Whether the compiled values are inside the envelope only because eager's own error widens it.
  bool is_excused_by_eager_error() const;
  // Whether eager is over 10% away from the float64 result. Rounding can cause that, but so can
  // inputs that change between runs, and then the envelope means nothing.
  bool has_large_eager_error() const;
  // Whether both sides are far from float64 runs that hardly differ from each other, which means
  // that the float64 runs computed something else.
  bool is_not_reproduced() const;

  // The assessment's figures, with the tensor's label and any Python values filled in.
  Figures figures() const;
};

}  // namespace gradiff
