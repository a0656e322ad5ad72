#pragma once

#include <sys/types.h>

#include <mutex>

#include <string>

#include "runtime/torch/process/channel.h"
#include "support/files.h"

namespace gradiff {

// The Python process that forks workers (gradiff_worker/launcher.py). It and they end when this
// does, even if gradiff is killed. Methods throw EnvironmentError if it has died. Several threads
// may call them.
class Launcher {
 public:
  // `hide_gpus` keeps CUDA out of the launcher, which may then compile and still fork.
  Launcher(std::string python, bool hide_gpus);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

  struct Child {
    pid_t pid;
    Channel channel;
    // Its own, with its compiler caches and its output in the file `output`.
    Path folder;
  };

  // Does once what every worker would: an "import" or a "warm" request. Returns Python's error.
  std::string warm(const Json& request, const Channel::Watchdog& watchdog);
  Child spawn();
  // Kills the child if need be, and returns its exit status or minus its signal.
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

// The last lines of a process's output file, for error messages.
std::string output_tail(const Path& file, size_t lines);

}  // namespace gradiff
