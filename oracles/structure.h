#pragma once

#include <optional>

#include "oracles/judgement.h"
#include "runtime/observations.h"

namespace gradiff {

// A judgement if a step's two sides differ in anything but tensors' values: in global state, or in
// a tensor's presence, dtype, shape, `requires_grad` or aliasing.
std::optional<Judgement> compare_structure(const Step& eager, const Step& compiled,
                                           const Sides& sides);

const TensorObservation* find_tensor(const Step& step, const std::string& label);

}  // namespace gradiff
