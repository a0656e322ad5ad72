// The passes that make a single op, scope or option plainer. They run once the program is small.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// `copy_(buffer, x)` goes and every input requires grad, for a write whose only part in the failure
// is to make its target require grad.
Edits require_grad_without_writes(const Program& program, Device device);

// `gelu(a, approximate=tanh)` becomes `gelu(a)`. All of a statement's options are reset at once,
// and then one by one.
Edits reset_options(const Program& program, Device device);

// `gelu(a)` becomes `sin(a)`, so that any unusual op that is left is one that the failure needs.
Edits plain_ops(const Program& program, Device device);

}  // namespace gradiff
