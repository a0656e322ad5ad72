#pragma once

#include <optional>

#include "program/spelling.h"

namespace gradiff {

// For Inductor, a target that runs its graph passes but generates no code, at a tenth of the cost.
// It only says where to look: a divergence counts once Inductor itself shows it. The worker's
// screen.py has the backend.
inline std::optional<Target> screen_for(Target target) {
  if (target.backend != kInductorBackend) return std::nullopt;
  target.backend = "inductor_passes";
  return target;
}

}  // namespace gradiff
