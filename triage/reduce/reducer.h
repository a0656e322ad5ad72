#pragma once

#include <functional>

#include "program/ir/program.h"

namespace gradiff {

// Whether a candidate still shows the failure. It may throw Interrupted.
using StillFails = std::function<bool(const Program&)>;

struct Reduced {
  Program program;
  // False if stopped before a fixpoint.
  bool complete = true;
  int attempts = 0;
};

// Makes every simplification that keeps the failure, until none is left. Candidates pass the
// checker, and the strict one if `program` does, so that it cannot slide into undefined behaviour.
// No candidate is tried twice. Each of `tests` runs on a thread of its own. `goes_on` is shown the
// program and then each candidate that is kept, and may end the reduction.
Reduced reduce(Program program, Device device, const std::vector<StillFails>& tests,
               const std::function<bool(const Program&)>& goes_on = {});

}  // namespace gradiff
