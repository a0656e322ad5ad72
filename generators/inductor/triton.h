#pragma once

// The op sequences and settings that programs need in order to reach the kernels that Inductor
// writes only for a GPU.

#include "generators/selection.h"
#include "program/build/builder.h"

namespace gradiff {

// A sequence of ops that Inductor fuses into one kernel of a special kind.
struct Fusion {
  // Emits the sequence, and throws RuleError if it does not fit the program so far.
  void (*add)(Builder&);
  // The `config` option that makes Inductor choose this kernel even for small tensors. Empty if
  // none is needed.
  std::string_view setting;
};

// Draws a sequence of ops that Inductor fuses into a special Triton kernel, for the start of a
// compiled function. Returns null for most programs, and always unless `selection.for_triton`.
const Fusion* draw_fusion(const Selection& selection, Rng& rng);

// Adds a `config` statement with random settings that affect only Triton kernels. If `fusion` is
// not null, the statement includes the setting that Inductor needs to fuse that sequence of ops.
void add_triton_settings(Builder& b, const Selection& selection, const Fusion* fusion);

// Removes the settings under which this program would take minutes to compile.
void drop_slow_settings(Program& program, const Checker& finished);

}  // namespace gradiff
