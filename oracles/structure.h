#pragma once

// The oracle's second question is whether the two runs' results differ in anything but their
// values.

#include <optional>

#include "oracles/judgement.h"
#include "runtime/observations.h"

namespace gradiff {

// Returns a judgement if the runs differ in PyTorch's global state, or in a tensor's presence,
// dtype, shape, `requires_grad` or aliasing.
std::optional<Judgement> compare_structure(const Step& eager, const Step& compiled,
                                           const Sides& sides);

const TensorObservation* find_tensor(const Step& step, const std::string& label);

}  // namespace gradiff
