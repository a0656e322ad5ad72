#pragma once

#include <vector>

#include "program/ir/program.h"
#include "runtime/native/core/raw_tensor.h"

namespace gradiff::native {

struct InputValues {
  Type type;
  // The input tensor's elements, each already rounded to the tensor's dtype.
  std::vector<double> values;
};

// Computes the values that a `tensor` or `literal` statement has in PyTorch. Throws Unsupported for
// a dtype or distribution that the native engines lack.
InputValues input_values(const Statement& input);

}  // namespace gradiff::native
