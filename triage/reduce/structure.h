// The passes that remove or flatten one statement, scope or function at a time.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// Every autocast scope is unwrapped at once: `autocast(bf16) { a }` becomes `a`. Unwrapping one
// scope alone often makes a compiled function's assumption about its backward false.
Edits drop_autocast(const Program& program, Device device);

// `b = sin(a)` becomes the input `b = tensor(...)`, so that all that computed `a` can go.
Edits replace_with_inputs(const Program& program, Device device);

// `b = sin(a); c = erf(b)` becomes `c = erf(a)`. A statement whose results are unused just goes,
// and one in `main` may also go together with its users.
Edits remove_statements(const Program& program, Device device);

// `no_grad { a }` becomes `a`, a call becomes the body of its function, and a function loses one
// of several wrappers.
Edits flatten(const Program& program, Device device);

// Tries the simplifications that each construct's record lists. For example, `grad` becomes
// `backward`, and `inference_mode` becomes `no_grad`.
Edits simplify_constructs(const Program& program, Device device);

// `f(x, 0.5)` becomes `f(x)`, with 0.5 written into the body of `f`.
Edits inline_numbers(const Program& program, Device device);

// `def f(a) { b = mul(a, w) }` becomes `def f(a, p) { b = mul(a, p) }`, and each call passes `w`.
Edits pass_captures(const Program& program, Device device);

}  // namespace gradiff
