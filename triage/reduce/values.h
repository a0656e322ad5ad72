// The passes that simplify a program's inputs: their dtypes, shapes and values.
#pragma once

#include "triage/reduce/pass.h"

namespace gradiff {

// Replaces an op with an input of extreme values: `b = log(a)` becomes
// `b = tensor(f32, [4], nonfinite)`. This keeps a failure that needed the op only to make a NaN or
// to pass on another input's extreme values.
Edits replace_with_extreme_inputs(const Program& program, Device device);

// Changes floating inputs to float32, and then to normally distributed values:
// `tensor(f16, [4], edges)` becomes `tensor(f32, [4], normal)`.
Edits simplify_inputs(const Program& program, Device device);

// Shrinks the inputs' shapes: `[3, 17, 17]` becomes `[17, 17]` and then `[2, 2]`. Every occurrence
// of a size such as 17 changes at once, so that the shapes of operands still match.
Edits shrink_shapes(const Program& program, Device device);

// The next four passes give random inputs values that are easier to read, and are applied in this
// order. They come last, because the shape of a literal cannot shrink.
Edits fill_inputs_with_ones(const Program& program, Device device);
// `tensor(f32, [2], normal)` becomes `literal(f32, [2], [0.7, -0.6])`, with as few digits as the
// failure allows.
Edits spell_out_inputs(const Program& program, Device device);
// Fills inputs with 1, 2, 3 and so on.
Edits fill_inputs_with_sequences(const Program& program, Device device);
// Uniform values are one call of `torch.rand`, while the other distributions need a helper.
Edits draw_inputs_uniformly(const Program& program, Device device);

// Whether some floating input has values other than ordinary normally distributed ones, or some op,
// such as `log`, is not defined for all of those.
bool may_have_extreme_values(const Program& program);

}  // namespace gradiff
