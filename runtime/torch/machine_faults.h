#pragma once

// Recognises the failures of a run that are the machine's fault, so that they are not reported as
// bugs in the compiler.

#include <string_view>

#include "runtime/torch/process/worker.h"

namespace gradiff {

inline constexpr std::string_view kToolchainRemedy =
    "Inductor needs a C++ compiler and Python's headers, and on a GPU Triton too; 'gradiff doctor' "
    "checks each backend.";

// Throws StorageError if `failure` comes from a full disk, and EnvironmentError if it comes from a
// broken toolchain. `worker` is the worker that failed, and may be asked to test its C++ compiler.
void throw_if_machine_is_at_fault(Worker& worker, const Failure& failure, double timeout_seconds);

}  // namespace gradiff
