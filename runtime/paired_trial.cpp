#include "runtime/paired_trial.h"

namespace gradiff {

Observations PairedTrial::run(Side side) {
  const bool is_reference = side == Side::kEager;
  Observations observed = is_reference ? reference_->run(side) : subject_->run(subject_side_);
  for (Step& step : observed.steps) {
    step.state.clear();
    for (TensorObservation& tensor : step.tensors) tensor.aliases.clear();
  }
  if (!is_reference && subject_side_ == Side::kEager) {
    // Nothing was meant to be compiled, so nothing fell back.
    observed.calls = 1;
    observed.calls_without_graph = 0;
  }
  return observed;
}

}  // namespace gradiff
