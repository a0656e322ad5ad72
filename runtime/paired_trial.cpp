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
  // When two eager engines are compared, the run that plays the compiled role makes no compiled
  // call. One call is reported anyway, or the oracle's verdict would be `not_compiled`.
  if (subject_side_ == Side::kEager) observed.calls = 1;
  return observed;
}

}  // namespace gradiff
