#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/observations.h"
#include "runtime/torch/pytorch.h"

namespace gradiff {

// A worker process with empty caches, which ends with this object.
class Worker {
 public:
  using Listener = std::function<void(const Json& message, std::string& payload)>;

  explicit Worker(PyTorch& torch);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Sends a request, hands each message to `listen`, and leaves the last in `done`. Returns a
  // failure if the worker dies, is silent for `timeout_seconds` or outgrows its memory limit.
  // After that, or after an exception, it is of no more use.
  std::optional<Failure> exchange(const Json& request, double timeout_seconds,
                                  const Listener& listen, Json& done);

  bool is_usable() const { return usable_; }

  // Called when a script wants more of standard input. The worker waits until it returns.
  std::function<void()> on_read_input;

 private:
  Failure explain_death();
  uint64_t resident_bytes() const;

  PyTorch& torch_;
  Launcher::Child child_;
  bool usable_ = true;
  bool reaped_ = false;
};

}  // namespace gradiff
