#pragma once

#include <mutex>

#include "runtime/engine.h"
#include "runtime/torch/pytorch.h"

namespace gradiff {

// Whether testing this target needs PyTorch, for the eager run, the compiled run or both.
bool uses_torch(const Target& target);
// Whether testing this target needs a native engine, for the eager run, the compiled run or both.
bool uses_native(const Target& target);

// Owns what runs programs on one device: an installed PyTorch, the native engines, or both. Once
// `prepare` has been called for every target, several threads may share the pool, provided that
// each thread calls `make_engine` to get an engine of its own.
class EnginePool {
 public:
  // Starts PyTorch only if one of `targets` uses it. Throws EnvironmentError.
  EnginePool(TorchOptions options, const std::vector<Target>& targets);

  // Returns the installed PyTorch, or null if no target uses PyTorch.
  PyTorch* torch() { return torch_ ? &*torch_ : nullptr; }
  Device device() const { return device_; }
  // Returns PyTorch's version, or "" if no target uses PyTorch.
  std::string torch_version() const { return torch_ ? torch_->info().version : ""; }
  // Describes what is under test, as in "PyTorch 2.14.1 on cpu".
  std::string describe() const;

  // Checks that `target` can be run, and warms up its compiler. Throws InputError or
  // EnvironmentError if it cannot be run.
  void prepare(const Target& target);
  // Makes an engine that sends each trial to PyTorch, a native engine or both, as its target says.
  std::unique_ptr<Engine> make_engine(const std::optional<Tracing>& tracing = {});

  // Sets a listener that is called before each trial, and several times a second while a trial
  // runs. Calls from different threads never overlap. The listener may throw Interrupted.
  void on_wait(std::function<void()> listener) { on_wait_ = std::move(listener); }
  // Throws Interrupted after Ctrl-C, and otherwise calls the `on_wait` listener.
  void keep_waiting();

 private:
  std::optional<PyTorch> torch_;
  Device device_ = Device::kCpu;
  std::mutex waiting_;
  std::function<void()> on_wait_;
};

}  // namespace gradiff
