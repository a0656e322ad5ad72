#pragma once

#include <mutex>

#include "runtime/engine.h"
#include "runtime/torch/pytorch.h"

namespace gradiff {

// Whether the target's subject or reference is PyTorch, and whether it is a native engine.
bool uses_torch(const Target& target);
bool uses_native(const Target& target);

// What is under test, on one device: an installed PyTorch, the native engines, or both. Once its
// targets are prepared, several threads may use it, each with an engine of its own.
class EnginePool {
 public:
  // Starts PyTorch only if one of `targets` uses it. Throws EnvironmentError.
  EnginePool(TorchOptions options, const std::vector<Target>& targets);

  // Null if no target uses it.
  PyTorch* torch() { return torch_ ? &*torch_ : nullptr; }
  Device device() const { return device_; }
  // Empty without PyTorch.
  std::string torch_version() const { return torch_ ? torch_->info().version : ""; }
  // "PyTorch 2.14.1 on cpu".
  std::string describe() const;

  // Throws InputError or EnvironmentError if the target cannot be run.
  void prepare(const Target& target);
  // Sends each trial to the engines that its target names. With `traces_lines`, observations
  // carry the compiler's lines that were reached.
  std::unique_ptr<Engine> make_engine(bool traces_lines = false);

  // Called before each trial, and several times a second during one, by one thread at a time. It
  // may throw Interrupted.
  void on_wait(std::function<void()> listener) { on_wait_ = std::move(listener); }
  // Throws Interrupted after Ctrl-C, and calls that listener.
  void keep_waiting();

 private:
  std::optional<PyTorch> torch_;
  Device device_ = Device::kCpu;
  std::mutex waiting_;
  std::function<void()> on_wait_;
};

}  // namespace gradiff
