#pragma once

#include <sys/types.h>

#include <mutex>
#include <string>

#include "runtime/torch/process/channel.h"
#include "support/files.h"

namespace gradiff {

// Owns the Python process that forks workers (gradiff_worker/launcher.py). That process and its
// workers end when this object is destroyed or gradiff is killed. The methods are thread-safe, and
// throw EnvironmentError if the process has died.
class Launcher {
 public:
  // Starts the launcher with the interpreter `python`. `hide_gpus` hides all GPUs from it, so that
  // it can compile without initialising CUDA, which would be unusable in the workers that it forks.
  Launcher(std::string python, bool hide_gpus);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

  struct Child {
    pid_t pid;
    Channel channel;
    // The worker's private folder, which holds its compiler caches and its log, named `output`.
    Path folder;
  };

  // Asks the launcher to import PyTorch or to compile a small function, so that workers forked
  // later need not repeat that work. Returns Python's error message, or "" on success.
  std::string warm(const Json& request, const Channel::Watchdog& watchdog);
  // Asks where this PyTorch's OpInfo samples are cached, without importing PyTorch. The reply has
  // either a "path" or an "error" that says why there is no OpInfo.
  Json locate_opinfo(std::string_view device);
  // Starts a worker, which first imports `imports`.
  Child spawn(const Json& imports);
  // Kills the worker if it is still running, and returns its exit status or the negated signal
  // number.
  int reap(pid_t pid);

  const Path& scratch() const { return scratch_.path(); }

 private:
  Json ask(
      const Json& request, int passed = -1, const Channel::Watchdog& watchdog = [] {});

  std::string python_;
  TemporaryFolder scratch_;
  Channel channel_;
  pid_t pid_ = -1;
  int children_ = 0;
  bool busy_ = false;
  std::mutex mutex_;
};

// Returns the last non-empty lines of a process's output file, for use in an error message.
std::string output_tail(const Path& file, size_t lines);

}  // namespace gradiff
