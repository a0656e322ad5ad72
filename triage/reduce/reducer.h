// The reducer shrinks a failing program to a small one that fails in the same way.
//
// It works in stages, from coarse to fine:
//
//   1. A large program is cut down by searches that halve it (chunks.h, slicing.h).
//   2. Outputs, statements, scopes and functions go one at a time (outputs.h, structure.h).
//   3. Ops, options and inputs become plainer (details.h, values.h).
//
// Every edit is followed by `repair` (repair.h) and the checker before it costs a test.
#pragma once

#include <functional>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

// Tells whether a candidate still shows the failure. The function may throw Interrupted.
using StillFails = std::function<bool(const Program&)>;

struct Reduced {
  Program program;
  // False if the reduction was stopped while there were still edits to try.
  bool complete = true;
  // How many candidates were tested.
  int attempts = 0;
};

// Makes every simplification that keeps the failure, until none is left.
//
// Every candidate passes the checker. If `program` passes the strict checker then so does every
// candidate, so that the failure cannot turn into undefined behaviour. No candidate is tested
// twice. Each of `tests` runs on a thread of its own. `goes_on` is called with `program` and then
// with each candidate that is kept, and ends the reduction by returning false.
Reduced reduce(Program program, Device device, const std::vector<StillFails>& tests,
               const std::function<bool(const Program&)>& goes_on = {});

}  // namespace gradiff
