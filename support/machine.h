#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gradiff {

// Those that this process may use, which under Slurm or in a container are fewer than there are.
unsigned core_count();
uint64_t physical_memory();

// What CUDA_VISIBLE_DEVICES would name to select each GPU that this process may use.
std::vector<std::string> visible_gpus();

}  // namespace gradiff
