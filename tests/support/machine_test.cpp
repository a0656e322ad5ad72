#include "support/machine.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace gradiff {
namespace {

constexpr uint64_t kMegabyte = 1U << 20U;

// Sets an environment variable, and restores the old value at the end of the scope.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    ::setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { old_ ? ::setenv(name_, old_->c_str(), 1) : ::unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

TEST(Machine, TakesTheLimitsOfASlurmJobAboveItsOwnControlGroup) {
  const TemporaryFolder root;
  const Path job = root.path() / "sys/fs/cgroup/system.slice/slurmstepd.scope/job_7";
  write_file(root.path() / "proc/self/cgroup",
             "0::/system.slice/slurmstepd.scope/job_7/step_batch/user/task_0\n");
  write_file(job / "memory.max", "104857600\n");
  write_file(job / "cpu.max", "100000 100000\n");
  write_file(job / "step_batch/user/task_0/memory.max", "max\n");
  EXPECT_EQ(physical_memory(root.path()), 100 * kMegabyte);
  EXPECT_EQ(core_count(root.path()), 1);
}

TEST(Machine, ReadsControlGroupsOfVersion1) {
  const TemporaryFolder root;
  write_file(root.path() / "proc/self/cgroup", "5:pids:/\n4:memory:/slurm/uid_0/job_7/step_0\n");
  write_file(root.path() / "sys/fs/cgroup/memory/slurm/uid_0/job_7/memory.limit_in_bytes",
             "52428800\n");
  EXPECT_EQ(physical_memory(root.path()), 50 * kMegabyte);
}

TEST(Machine, ReadsSlurmsVariablesWhereThereIsNoControlGroup) {
  const TemporaryFolder root;
  const Variable per_cpu("SLURM_MEM_PER_CPU", "30");
  const Variable cpus("SLURM_CPUS_ON_NODE", "4");
  EXPECT_EQ(physical_memory(root.path()), 120 * kMegabyte);
}

TEST(Machine, AsksNvidiaSmiAboutTheFirstVisibleGpu) {
  const TemporaryFolder folder;
  const Path program = folder.path() / "nvidia-smi";
  write_file(program, "#!/bin/sh\ncase \"$*\" in *--id=3*) echo 4096 ;; *) echo '[N/A]' ;; esac\n");
  std::filesystem::permissions(program, std::filesystem::perms::owner_all);
  const Variable path("PATH", folder.path());
  {
    const Variable visible("CUDA_VISIBLE_DEVICES", "3,1");
    EXPECT_EQ(free_gpu_memory(), 4096 * kMegabyte);
  }
  const Variable visible("CUDA_VISIBLE_DEVICES", "1");
  EXPECT_EQ(free_gpu_memory(), std::nullopt);
}

}  // namespace
}  // namespace gradiff
