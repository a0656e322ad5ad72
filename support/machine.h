// The cores, memory and GPUs that this process may use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace gradiff {

// `core_count` and `physical_memory` (in bytes) return what this process may use, within any limits
// set by Slurm or a container. Tests pass a `root` that holds a fake /proc and /sys.
unsigned core_count(const Path& root = "/");
uint64_t physical_memory(const Path& root = "/");

// Lists the GPUs that this process may use, each as a value for CUDA_VISIBLE_DEVICES.
std::vector<std::string> visible_gpus();

// Returns the free bytes on the first visible GPU, or nothing if nvidia-smi cannot tell.
std::optional<uint64_t> free_gpu_memory();

}  // namespace gradiff
