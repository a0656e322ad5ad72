#pragma once

#include <cstdint>

#include "program/ir/program.h"
#include "runtime/native/aot/faults.h"

namespace gradiff::native {

// The AOT engine's settings: which passes run, what the backward recomputes, and which faults are
// planted.
struct CompilerOptions {
  bool merge_subexpressions = true;
  bool elide_casts = true;
  bool fuse_bias = true;
  enum class Recompute : uint8_t { kViews, kPointwise, kAll } recompute = Recompute::kViews;

  Faults faults = {};
};

// Reads the options from a program's `config`, where each follows the PyTorch setting that has a
// like effect.
CompilerOptions compiler_options(const Program& program, Faults faults);

}  // namespace gradiff::native
