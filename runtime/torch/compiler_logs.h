#pragma once

// Gets PyTorch's own logs for a repro script.

#include "runtime/torch/pytorch.h"

namespace gradiff {

// Runs the repro in a fresh worker, and returns the logs of the captured forward and backward
// graphs and of the reasons for graph breaks and recompiles, or "" if the worker fails.
// `quick_build` has the meaning that it has in `Target`.
std::string compiler_logs(PyTorch& torch, const std::string& repro, bool quick_build);

}  // namespace gradiff
