#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "program/target/target.h"
#include "runtime/torch/process/launcher.h"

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
  // Empty unless Triton and NumPy, which its interpreter needs, can both be imported.
  std::string triton_version;

  // `sys.monitoring` came with Python 3.12.
  bool can_trace_lines() const;
};

struct PrivateName {
  std::string name;
  std::string needed_for;
  bool is_present = false;
};

// Triton's interpreter runs on the CPU, so a target that uses it decides the device. Throws
// InputError if the user asked for CUDA.
TorchOptions with_device_for(const std::vector<Target>& targets, TorchOptions options);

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

  // Throws InputError for an unknown backend, mode or setting. Settings that choose the toolchain,
  // such as `cpp.cxx`, are kept for `warm`, which then tests that toolchain.
  void validate(const Target& target);
  // Also warms the backend, and throws EnvironmentError if it cannot compile.
  void prepare(const Target& target) { prepare(target, device_); }
  // The same, for code whose tensors are on `device`.
  void prepare(const Target& target, Device device);
  // Makes later workers quick to compile with this backend. Returns why it cannot compile, if so.
  std::string warm(const std::string& backend) { return warm(backend, device_); }
  std::string warm(const std::string& backend, Device device);
  // Why Triton's interpreter cannot be used, with the remedy. Empty if it can.
  std::string why_no_interpreter() const;
  // The SIMD instructions that Inductor will use, or nothing.
  std::string vector_isa();
  // Each private name of PyTorch's that the worker relies on, and whether it is still there.
  std::vector<PrivateName> private_names();

  // Called several times a second while a worker is busy. It may throw Interrupted.
  std::function<void()> on_wait;
  // Throws Interrupted after Ctrl-C, and calls `on_wait`.
  void keep_waiting() const;
  Launcher& launcher() { return *launcher_; }

 private:
  // What the launcher does before it forks workers.
  enum class Preload : uint8_t { kNothing, kImports, kCompiles };

  void start(Preload preload);
  Json ask_worker(const Json& request);

  TorchOptions options_;
  TorchInfo info_;
  Device device_ = Device::kCpu;
  Preload preload_ = Preload::kNothing;
  std::mutex warming_;
  std::vector<Setting> toolchain_;
  // By backend and device, why it cannot compile, or an empty text.
  std::map<std::pair<std::string, Device>, std::string> warmed_;
  std::unique_ptr<Launcher> launcher_;
};

// Whether there is a GPU's driver. Asking PyTorch would cost an import that could not be kept.
bool may_have_gpu();

// `--python` if given, else GRADIFF_PYTHON, else the one that scripts/setup noted beside the
// binary, else `python3`.
std::string choose_python(const std::string& given);

}  // namespace gradiff
