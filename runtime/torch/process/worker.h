#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/observations.h"
#include "runtime/torch/pytorch.h"

namespace gradiff {

// Owns one Python worker process, which starts with empty caches and ends with this object.
class Worker {
 public:
  using Listener = std::function<void(const Json& message, std::string& payload)>;

  explicit Worker(PyTorch& torch);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Sends a request, passes each reply to `listen`, and leaves the last reply in `done`. Returns a
  // failure if the worker dies, is silent for `timeout_seconds` or exceeds its memory limit. After
  // a failure or an exception, the worker cannot be used again.
  std::optional<Failure> exchange(const Json& request, double timeout_seconds,
                                  const Listener& listen, Json& done);

  bool is_usable() const { return usable_; }

  // This listener is called when a user's script needs more standard input. The worker pauses until
  // the listener returns.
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
