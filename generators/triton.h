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

// Draws the special sequence that a program starts with. Null for most programs, and for all that
// are not for Triton.
const Fusion* draw_fusion(const Selection& selection, Rng& rng);

// Declares some of the settings that matter only to Triton kernels. `fusion` may be null.
void add_triton_settings(Builder& b, const Selection& selection, const Fusion* fusion);

// Removes the settings under which this program would take minutes to compile.
void drop_slow_settings(Program& program, const Checker& finished);

}  // namespace gradiff
