#pragma once

#include <functional>

#include "program/program.h"

namespace gradiff {

// Whether a candidate still shows the failure. It may throw Interrupted.
using StillFails = std::function<bool(const Program&)>;

struct Reduced {
  Program program;
  // False if interrupted before a fixpoint.
  bool complete = true;
  int attempts = 0;
};

// Makes every simplification that keeps the failure, until none is left. Candidates pass the
// checker, and the strict one if `program` does, so that it cannot slide into undefined behaviour.
// No candidate is tried twice.
Reduced reduce(Program program, Device device, const StillFails& still_fails);

}  // namespace gradiff
