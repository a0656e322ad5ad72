#pragma once

#include "runtime/torch/engine.h"

namespace gradiff {

// Returns the PyTorch that GRADIFF_PYTHON names, on the CPU. It is started once for all tests.
inline PyTorch& real_torch() {
  static PyTorch torch({choose_python(""), Device::kCpu});
  return torch;
}

}  // namespace gradiff
