#pragma once

// What PyTorch's own debugging tools say of a repro. Each runs it in a fresh process, and returns
// nothing if they fail.

#include "runtime/torch/pytorch.h"

namespace gradiff {

// The captured forward and backward graphs, and the reasons for graph breaks and recompiles.
std::string compiler_logs(PyTorch& torch, const std::string& repro);

// The part of `backend` that CompilerBisector blames: "lowerings: aten.argmin.default".
std::string bisect(PyTorch& torch, const std::string& repro, const std::string& backend);

}  // namespace gradiff
