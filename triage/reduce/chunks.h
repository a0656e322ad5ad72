// The searches that make a large program small. Each halves what is left at every step, so a
// failure that needs k of n statements costs about k log n attempts, where a pass would cost n.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// In each search, `program` is the best program so far, and `keep_first` replaces it with better
// ones.

// Finds the statements of one form that the failure needs, by delta debugging (ddmin) over slices.
// With a fault in `erf`, the chunks `sin; cos` and then `tanh` go:
//
//   a = sin(x); b = cos(a); c = erf(b); d = tanh(c); return d   ->   c = erf(b); return c
void remove_chunks(Program program, Device device, Form form, const KeepFirst& keep_first);

// Finds by bisection the earliest op that still fails as the program's only output. This drops the
// ops that a slice keeps only because they lead to the type of the old output:
//
//   a = erf(x); b = pad(a, [0, 1]); c = pad(b, [0, 1]); return c   ->   a = erf(x); return a
void return_intermediate(Program program, Device device, const KeepFirst& keep_first);

// Halves an op's long list of operands: `cat([a, b, ..., z])` becomes `cat([a, b, ..., m])`.
Edits halve_operand_lists(const Program& program, Device device);

}  // namespace gradiff
