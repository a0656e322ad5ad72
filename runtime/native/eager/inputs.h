#pragma once

#include <vector>

#include "program/ir/program.h"
#include "runtime/native/core/term.h"

namespace gradiff::native {

struct InputValues {
  Type type;
  // On the dtype's grid.
  std::vector<double> values;
};

// What a `tensor` or `literal` statement gives in PyTorch. Throws Unsupported.
InputValues input_values(const Statement& input);

}  // namespace gradiff::native
