// The passes that change what a program returns and differentiates. Whatever fed only the old
// outputs is then dead, and `repair` drops it.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// `return a, b, c` becomes `return b` in a compiled function, and the backward starts from `b`. A
// batched program has independent subgraphs of which one is to blame, and each is cheap to try.
Edits keep_one_result(const Program& program, Device device);

// `main` loses its end: `y = f(x); backward(y); z = f(x)` becomes `y = f(x); backward(y)`.
Edits cut_tail(const Program& program, Device device);

// `loss = sum(y); backward(loss)` becomes `backward(y, gradient=c)`.
Edits shorten_losses(const Program& program, Device device);

// `return a, b` becomes `return a`, and `return c` becomes `return a` for an earlier `a`.
Edits shorten_functions(const Program& program, Device device);

// Makes `value` the only result of its function and of that function's callers, up to `main`. If
// `requires_grad`, the next backward in `main` starts from the value.
void make_only_output(Program& program, Name value, bool requires_grad);

}  // namespace gradiff
