#pragma once

#include <vector>

#include "generators/selection.h"
#include "support/rng.h"

namespace gradiff {

// The tastes of one program, drawn afresh for each so that programs differ in kind.
struct Profile {
  Profile(const Selection& selection, Rng& rng);

  bool has(Feature feature) const { return features[static_cast<size_t>(feature)]; }

  const Selection* selection;
  FeatureSet features;
  // In the order of `all_ops()`.
  std::vector<double> op_weights;
  // The sizes that dims are drawn from.
  std::vector<int64_t> sizes;
  // Beyond this, all but one of a new tensor's dims are shortened.
  int64_t usual_elements = 1500;
  DType dtype = DType::kF32;
  // The chance that a floating input requires grad.
  double grad_share = 0;
  int op_budget = 0;
};

}  // namespace gradiff
