// The passes that remove or flatten one statement, scope or function at a time.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// Removes every autocast scope at once and keeps the bodies: `autocast(bf16) { a }` becomes `a`.
// Removing only one scope often makes a compiled function's autocast assumption false, which would
// cause a different divergence.
Edits drop_autocast(const Program& program, Device device);

// Replaces a computed value with a random input: `b = sin(a)` becomes `b = tensor(...)`. The
// statements that computed `a` can then be removed.
Edits replace_with_inputs(const Program& program, Device device);

// Removes one statement, and makes its users read one of its operands instead:
// `b = sin(a); c = erf(b)` becomes `c = erf(a)`. A statement in `main` is also tried with all its
// users removed.
Edits remove_statements(const Program& program, Device device);

// Removes one level of nesting. A scope such as `no_grad { a }` becomes `a`, a call is inlined, or
// a function with several wrappers, such as `compile` and `checkpoint`, loses one of them.
Edits flatten(const Program& program, Device device);

// Replaces a construct with a simpler one that its definition in program/constructs/ offers. For
// example, `grad` becomes `backward`, and `inference_mode` becomes `no_grad`.
Edits simplify_constructs(const Program& program, Device device);

// `f(x, 0.5)` becomes `f(x)`, with 0.5 written into the body of `f`.
Edits inline_numbers(const Program& program, Device device);

// Turns an input that a function captures into a parameter: `def f(a) { b = mul(a, w) }` becomes
// `def f(a, p) { b = mul(a, p) }`, and each call passes `w`.
Edits pass_captures(const Program& program, Device device);

}  // namespace gradiff
