#pragma once

// What programs need in order to reach the kernels that Inductor writes only for a GPU.

#include "generators/builder.h"

namespace gradiff {

// A sequence of ops that Inductor fuses into one kernel of a special kind.
struct Fusion {
  // Appends the ops, and throws if they do not fit the program so far.
  void (*add)(Builder&);
  // The flag in `config` without which tensors this small never get that kernel, or empty.
  std::string_view setting;
};

// Null for most programs, and for all that are not for Triton.
const Fusion* draw_fusion(Builder& b);

// Fills in some of the settings that matter only to Triton kernels. `fusion` may be null.
void add_triton_settings(Builder& b, const Fusion* fusion, Statement& config);

// Takes back the settings under which the program would take minutes to compile.
void drop_slow_settings(Program& program, const Checker& finished);

}  // namespace gradiff
