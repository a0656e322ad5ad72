#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "program/spelling.h"
#include "runtime/torch/launcher.h"

namespace gradiff {

struct TorchOptions {
  std::string python = "python3";
  // Nothing for CUDA if there is a GPU, and else the CPU.
  std::optional<Device> device = {};
  // For one eager run of a program, or from one step of a script to the next. Compiled and
  // float64 runs get a multiple.
  double timeout_seconds = 60;
  // For each worker. 0 for half of the machine's.
  uint64_t memory_bytes = 0;
};

struct TorchInfo {
  std::string version;
  std::string python_version;
  // Empty for a build without CUDA, and for a machine without a GPU.
  std::string cuda_version;
  std::string gpu;
  std::vector<std::string> backends;

  // `sys.monitoring` came with Python 3.12.
  bool can_trace_lines() const;
};

// One installed PyTorch, ready to start workers. Everything here throws EnvironmentError, with the
// remedy, if it cannot do what is asked.
class PyTorch {
 public:
  explicit PyTorch(TorchOptions options);

  const TorchOptions& options() const { return options_; }
  const TorchInfo& info() const { return info_; }
  Device device() const { return device_; }
  // "PyTorch 2.14.1 on cpu".
  std::string describe() const;

  // Also throws InputError for an unknown backend, mode or setting.
  void prepare(const Target& target);
  // Makes later workers quick to compile with this backend. Returns why it cannot compile, if so.
  std::string warm(const std::string& backend);
  // The SIMD instructions that Inductor will use, or nothing.
  std::string vector_isa();

  // Called several times a second while a worker is busy. It may throw Interrupted.
  std::function<void()> on_wait;
  // Throws Interrupted after Ctrl-C, and calls `on_wait`.
  void keep_waiting() const;
  Launcher& launcher() { return *launcher_; }

 private:
  Json ask_worker(const Json& request);

  TorchOptions options_;
  TorchInfo info_;
  Device device_ = Device::kCpu;
  bool can_warm_ = false;
  std::vector<std::string> warmed_;
  std::unique_ptr<Launcher> launcher_;
};

// Whether there is a GPU's driver. Asking PyTorch would cost an import that could not be kept.
bool may_have_gpu();

// `--python` if given, else GRADIFF_PYTHON, else the one that scripts/setup noted beside the
// binary, else `python3`.
std::string choose_python(const std::string& given);

}  // namespace gradiff
