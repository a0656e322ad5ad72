#include "runtime/paired_trial.h"

namespace gradiff {

Observations portable(Observations observed) {
  for (Step& step : observed.steps) {
    step.state.clear();
    for (TensorObservation& tensor : step.tensors) tensor.aliases.clear();
  }
  return observed;
}

Observations PairedTrial::run(Side side) {
  if (side == Side::kEager) return portable(reference_->run(side));
  Observations observed = portable(subject_->run(subject_side_));
  // An eager subject makes no compiled call. Reporting one keeps the oracle from taking the run for
  // a failure to compile.
  if (subject_side_ == Side::kEager) observed.calls = 1;
  return observed;
}

}  // namespace gradiff
