#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace gradiff {

// Those that this process may use, which under Slurm or in a container are fewer than there are.
// Tests pass another `root` for /proc and /sys.
unsigned core_count(const Path& root = "/");
uint64_t physical_memory(const Path& root = "/");

// What CUDA_VISIBLE_DEVICES would name to select each GPU that this process may use.
std::vector<std::string> visible_gpus();

// In bytes, on the first of those GPUs. Empty if nvidia-smi cannot tell.
std::optional<uint64_t> free_gpu_memory();

}  // namespace gradiff
