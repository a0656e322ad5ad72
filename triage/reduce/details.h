// The reducer's passes that simplify a single op or option. They run once the program is small.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// Removes an in-place op such as `copy_(buffer, x)`, and makes every floating input require grad.
// This keeps a failure that needed the op only to make `buffer` require grad.
Edits require_grad_without_writes(const Program& program, Device device);

// Resets options to their defaults, so that `gelu(a, approximate=tanh)` becomes `gelu(a)`. It tries
// all of a statement's options at once, and then one at a time.
Edits reset_options(const Program& program, Device device);

// Replaces an op with a common one, such as `gelu(a)` with `sin(a)`. An unusual op therefore
// remains in a reduced program only if the failure needs it.
Edits plain_ops(const Program& program, Device device);

// Like `plain_ops`, but with only the likeliest replacements, and not for ops that are already
// plain.
Edits plainest_ops(const Program& program, Device device);

// Removes all of the program's compiler settings at once, or else all but one `config` statement.
Edits drop_settings(const Program& program, Device device);

}  // namespace gradiff
