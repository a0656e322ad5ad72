// The passes that simplify a program's inputs: their dtypes, shapes and values.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// `b = log(a)` becomes `b = tensor(f32, [4], nonfinite)`, for an op whose only part in the failure
// is to make a NaN or to pass on an input's extreme values.
Edits replace_with_extreme_inputs(const Program& program, Device device);

// `tensor(f16, [4], edges)` becomes `tensor(f32, [4], normal)`, first the dtype and then the
// values.
Edits simplify_inputs(const Program& program, Device device);

// `[3, 17, 17]` becomes `[17, 17]` and then `[2, 2]`. A size shrinks everywhere that it occurs, so
// that operands go on fitting each other.
Edits shrink_shapes(const Program& program, Device device);

// `tensor(f32, [2], normal)` becomes `literal(f32, [2], [0.7, -0.6])`, with as few digits as the
// failure allows. The shape of a literal cannot shrink, so this pass must come last.
Edits spell_out_inputs(const Program& program, Device device);

}  // namespace gradiff
