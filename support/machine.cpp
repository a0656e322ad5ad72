#include "support/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "support/containers.h"
#include "support/files.h"
#include "support/text.h"

namespace gradiff {

unsigned core_count() {
  cpu_set_t allowed;
  const int cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  // It holds "max" where the control group has no quota.
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;
  return period > 0 ? std::clamp<int64_t>(quota / period, 1, cores) : cores;
}

uint64_t physical_memory() {
  const uint64_t installed = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  uint64_t limit = 0;
  std::ifstream("/sys/fs/cgroup/memory.max") >> limit;
  return limit > 0 ? std::min(limit, installed) : installed;
}

std::vector<std::string> visible_gpus() {
  if (const char* listed = std::getenv("CUDA_VISIBLE_DEVICES")) {
    return filter(split(listed, ','), [](const std::string& name) { return !name.empty(); });
  }
  // CUDA numbers them from 0, whatever their device files are called.
  std::vector<std::string> gpus;
  for (const Path& file : list_folder("/dev")) {
    const std::string name = file.filename();
    const bool is_card =
        name.starts_with("nvidia") && name.size() > 6 && std::isdigit(name[6]) != 0;
    if (is_card) gpus.push_back(std::to_string(gpus.size()));
  }
  return gpus;
}

}  // namespace gradiff
