#include "support/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <memory>

#include "support/containers.h"
#include "support/numbers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Returns the folders of this process's control group and its ancestors, since each may set a
// limit. Slurm sets a job's limits on a group several levels above the job's tasks.
std::vector<Path> control_groups(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    // Each line of /proc/self/cgroup reads "number:controllers:path". Under cgroup v2 the
    // controllers field is empty.
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() < 3 || !(fields[1].empty() || contains(split(fields[1], ','), controller)))
      continue;
    folders.push_back(root / "sys/fs/cgroup" / fields[1]);
    for (const Path& part : Path(fields[2]).relative_path())
      folders.push_back(folders.back() / part);
  }
  return folders;
}

// Returns the number in an environment variable, or 0 if it is unset or not a number.
uint64_t number_in_environment(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? 0 : read_whole<uint64_t>(text).value_or(0);
}

}  // namespace

unsigned core_count(const Path& root) {
  cpu_set_t allowed;
  int64_t cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  for (const Path& group : control_groups(root, "cpu")) {
    // A cgroup's cpu.max file holds "QUOTA PERIOD". If the group has no CPU limit, QUOTA is the
    // word "max", so reading it as a number fails and `period` stays 0.
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    if (period > 0) cores = std::clamp<int64_t>(quota / period, 1, cores);
  }
  return cores;
}

uint64_t physical_memory(const Path& root) {
  uint64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  const auto limit_to = [&](uint64_t limit) { bytes = limit > 0 ? std::min(bytes, limit) : bytes; };
  for (const Path& group : control_groups(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      uint64_t limit = 0;
      std::ifstream(group / name) >> limit;
      limit_to(limit);
    }
  }
  // Slurm may kill a job that exceeds its memory allocation even where no control group enforces
  // it. The SLURM_MEM_* variables give that allocation in megabytes.
  limit_to(number_in_environment("SLURM_MEM_PER_NODE") << 20U);
  limit_to(number_in_environment("SLURM_MEM_PER_CPU") * number_in_environment("SLURM_CPUS_ON_NODE")
           << 20U);
  return bytes;
}

std::vector<std::string> visible_gpus() {
  if (const char* listed = std::getenv("CUDA_VISIBLE_DEVICES")) {
    return filter(split(listed, ','), [](const std::string& name) { return !name.empty(); });
  }
  // Count the /dev/nvidiaN files and number the GPUs from 0, as CUDA does. The N in a file's name
  // need not be CUDA's number for that GPU.
  std::vector<std::string> gpus;
  for (const Path& file : list_folder("/dev")) {
    const std::string name = file.filename();
    const bool is_card =
        name.starts_with("nvidia") && name.size() > 6 && std::isdigit(name[6]) != 0;
    if (is_card) gpus.push_back(std::to_string(gpus.size()));
  }
  return gpus;
}

std::optional<uint64_t> free_gpu_memory() {
  const std::vector<std::string> gpus = visible_gpus();
  if (gpus.empty()) return std::nullopt;
  const std::string command =
      "nvidia-smi --query-gpu=memory.free --format=csv,noheader,nounits 2>/dev/null --id=" +
      shell_quote(gpus[0]);
  const std::unique_ptr<FILE, int (*)(FILE*)> output(::popen(command.c_str(), "r"), ::pclose);
  std::array<char, 32> line{};
  if (!output || std::fgets(line.data(), line.size(), output.get()) == nullptr) return std::nullopt;
  const auto megabytes = read_whole<uint64_t>(split(line.data(), '\n')[0]);
  return megabytes ? std::optional(*megabytes << 20U) : std::nullopt;
}

}  // namespace gradiff
