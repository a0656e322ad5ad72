// The reducer shrinks a failing program to a small one that fails in the same way.
//
// It works in stages, from coarse to fine:
//
//   1. A large program is cut down by searches that halve it (chunks.h, slicing.h).
//   2. Outputs, statements, scopes and functions go one at a time (outputs.h, structure.h).
//   3. Ops, options and inputs become plainer (details.h, values.h).
//
// After each edit, `repair` (repair.h) cleans the program up, and the program is run only if the
// checker accepts it.
#pragma once

#include <functional>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

// Runs a simplified program, and returns whether it still shows the original failure. The function
// may throw Interrupted.
using StillFails = std::function<bool(const Program&)>;

enum class Effort : uint8_t {
  // The reducer goes on until no edit of any kind keeps the failure.
  kFull,
  // The reducer tries fewer replacements for each op, and does not try to remove statements again
  // after it has simplified the inputs. This takes about a third of the tests.
  kQuick,
};

struct Reduced {
  Program program;
  // False if the reduction was stopped while there were still edits to try.
  bool complete = true;
  // How many simplified programs were tested for the failure.
  int attempts = 0;
};

// Makes every simplification that keeps the failure, until none is left.
//
// Each simplified program, or candidate, is tested only if the checker accepts it, and never again
// once it has lost the failure. If `program` is free of undefined behaviour according to the strict
// checker, every candidate is too. Each function in `tests` runs on its own thread. `goes_on` is
// called with `program` and then with each candidate that is kept, and ends the reduction by
// returning false.
Reduced reduce(Program program, Device device, const std::vector<StillFails>& tests,
               const std::function<bool(const Program&)>& goes_on = {},
               Effort effort = Effort::kFull);

}  // namespace gradiff
