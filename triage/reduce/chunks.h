// Bisection searches that quickly shrink a large failing program. If the failure needs k of n
// statements, they test about k log n programs, while removing statements one by one would test n.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// In the functions below, `program` is the smallest failing program so far. They hand their edits
// to `keep_first`, which tests the edits and records any smaller program that still fails.

// Removes the statements of the given `form` (tensor ops, for example) that the failure does not
// need, by delta debugging (ddmin). With a bug in `erf`, it removes `sin; cos` and then `tanh`:
//
//   a = sin(x); b = cos(a); c = erf(b); d = tanh(c); return d   ->   c = erf(b); return c
void remove_chunks(Program program, Device device, Form form, const KeepFirst& keep_first);

// Finds by bisection the earliest intermediate value that still shows the failure when it is the
// program's only output. This drops later ops that `remove_chunks` must keep because they change
// the output's shape or dtype:
//
//   a = erf(x); b = pad(a, [0, 1]); c = pad(b, [0, 1]); return c   ->   a = erf(x); return a
void return_intermediate(Program program, Device device, const KeepFirst& keep_first);

// Halves an op's long list of operands: `cat([a, b, ..., z])` becomes `cat([a, b, ..., m])`.
Edits halve_operand_lists(const Program& program, Device device);

}  // namespace gradiff
