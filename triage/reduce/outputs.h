// The reducer's passes that change which values a program returns and differentiates. Statements
// that only computed the old outputs become unused, and `repair` then removes them.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// Makes a compiled function return just one of its results, and starts the backward from that
// result: `return a, b, c` becomes `return b`.
Edits keep_one_result(const Program& program, Device device);

// Removes statements from the end of `main`: `y = f(x); backward(y); z = f(x)` becomes
// `y = f(x); backward(y)`.
Edits cut_tail(const Program& program, Device device);

// Starts a backward from an earlier tensor: `loss = sum(y); backward(loss)` becomes
// `backward(y, gradient=c)`, where `c` is a new input.
Edits shorten_losses(const Program& program, Device device);

// Makes a function return less. Either `return a, b` becomes `return a`, or a function's only
// result is replaced by a value that the function computes earlier.
Edits shorten_functions(const Program& program, Device device);

// Makes `value` the only result of its function and of that function's callers, up to `main`. If
// `requires_grad`, the next backward in `main` starts from the value.
void make_only_output(Program& program, Name value, bool requires_grad);

// Keeps one group of connected ops in the program's functions, and drops all other groups. In a
// batched program, this quickly finds the subgraph that fails.
Edits keep_one_subgraph(const Program& program, Device device);

// Lists smaller programs that still compute the observed tensor `label`, such as "y" or "x.grad",
// the smallest first. Finding them takes no run, and the first usually diverges like `program`.
std::vector<Program> slices_for(const Program& program, const std::string& label, Device device);

}  // namespace gradiff
