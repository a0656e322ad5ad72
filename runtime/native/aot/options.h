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

// Derives the native compiler's options from the PyTorch settings in a program's `config`
// statement. For example, `cse=false` turns off the merging of common subexpressions.
CompilerOptions compiler_options(const Program& program, Faults faults);

}  // namespace gradiff::native
