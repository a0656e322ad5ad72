#pragma once

// Runs PyTorch's own debugging tools on a repro script. Each function uses a fresh worker, and
// returns "" if the tool fails. `quick_build` has the meaning that it has in `Target`.

#include "runtime/torch/pytorch.h"

namespace gradiff {

// Returns the logs of the captured forward and backward graphs, and of the reasons for graph breaks
// and recompiles.
std::string compiler_logs(PyTorch& torch, const std::string& repro, bool quick_build);

// Returns the part of `backend` that CompilerBisector blames, such as "lowerings:
// aten.argmin.default".
std::string bisect(PyTorch& torch, const std::string& repro, const std::string& backend,
                   bool quick_build);

}  // namespace gradiff
