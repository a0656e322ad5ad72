#pragma once

// Finds an installed PyTorch, checks that it can run a target, and starts its workers.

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
  // If no device is given, CUDA is used when there is a GPU, and otherwise the CPU.
  std::optional<Device> device = {};
  // The time allowed for one eager run of a program, or for one compiled call or backward pass in a
  // script's eager run. The limits for compiled and float64 runs are multiples of it.
  double timeout_seconds = 60;
  // The memory that each worker may use. 0 means half of the machine's memory.
  uint64_t memory_bytes = 0;
  // If set, the lines that run while PyTorch starts are recorded too, for an engine that traces.
  bool traces_start_up = false;
  // The user's own code, which every worker imports first.
  std::vector<Import> imports = {};
};

struct TorchInfo {
  std::string version;
  std::string python_version;
  // `cuda_version` is empty for a build without CUDA, and `gpu` is empty on a machine without one.
  std::string cuda_version;
  std::string gpu;
  std::vector<std::string> backends;
  // Triton's version is empty unless both Triton and NumPy, which its interpreter needs, can be
  // imported.
  std::string triton_version;
  // A path that starts this Python from any folder.
  std::string executable = {};
  // The names of the ops that the user's imports define, such as "myops::swish".
  std::vector<std::string> custom_ops = {};

  // Whether workers can report which lines of PyTorch's compiler ran. That uses `sys.monitoring`,
  // which needs Python 3.12 or later.
  bool can_trace_lines() const;
};

// A name in PyTorch's private API that the worker uses, and that a new release may have removed.
struct PrivateName {
  std::string name;
  std::string needed_for;
  bool is_present = false;
};

// Returns `options` with the device set to the CPU if any target uses Triton's interpreter, which
// runs only on the CPU. Throws InputError if such a target is combined with `--device cuda`.
TorchOptions with_device_for(const std::vector<Target>& targets, TorchOptions options);

// One installed PyTorch, ready to start workers. If the machine lacks something that a method
// needs, the method throws an EnvironmentError that tells the user what to do. If an import
// fails, the constructor throws an InputError with the traceback.
class PyTorch {
 public:
  explicit PyTorch(TorchOptions options);

  const TorchOptions& options() const { return options_; }
  const TorchInfo& info() const { return info_; }
  Device device() const { return device_; }
  // What a new worker imports. It is empty until the imports are known to work.
  const std::vector<Import>& imports() const { return imports_; }
  // Whether the backend may come from one of the user's imports.
  bool is_imported(const std::string& backend) const;
  // Names the version and the device, as in "PyTorch 2.14.1 on cpu".
  std::string describe() const;

  // Throws InputError if the target has an unknown backend, mode or setting. Also remembers the
  // settings that choose build tools, such as `cpp.cxx`, so that the warm-up compile uses them.
  void validate(const Target& target);
  // Validates the target and warms its backend up. Throws EnvironmentError if the backend cannot
  // compile.
  void prepare(const Target& target) { prepare(target, device_); }
  // Validates the target and warms its backend up for code whose tensors are on `device`.
  void prepare(const Target& target, Device device);
  // Compiles a small function with the backend, which tests it and makes later workers' first
  // compile quick. Returns the error, or "" on success.
  std::string warm(const std::string& backend) { return warm(backend, device_); }
  std::string warm(const std::string& backend, Device device);
  // Returns a message that says why Triton's interpreter cannot be used and how to fix that, or ""
  // if it can be used.
  std::string why_no_interpreter() const;
  // Names the SIMD instruction set that Inductor will use, or returns "" if there is none.
  std::string vector_isa();
  // Lists the private PyTorch names that the worker relies on, and whether this release has each.
  std::vector<PrivateName> private_names();

  // Sends one request to a fresh worker, and returns its reply.
  Json ask_worker(const Json& request);

  // This listener is called several times a second while a worker is busy. It may throw
  // Interrupted.
  std::function<void()> on_wait;
  // Throws Interrupted after Ctrl-C, and calls `on_wait`.
  void keep_waiting() const;
  Launcher& launcher() { return *launcher_; }

 private:
  // How much work the launcher does before it forks, so that each worker need not repeat it.
  enum class Preload : uint8_t { kNothing, kImports, kCompiles };

  void start(Preload preload);
  void load_imports();
  void validate_backend(const std::string& backend);

  TorchOptions options_;
  TorchInfo info_;
  std::vector<Import> imports_;
  Device device_ = Device::kCpu;
  Preload preload_ = Preload::kNothing;
  std::mutex warming_;
  std::vector<Setting> toolchain_;
  // Caches the result of `warm` for each backend and device: the error, or "" on success.
  std::map<std::pair<std::string, Device>, std::string> warmed_;
  std::unique_ptr<Launcher> launcher_;
};

// Whether a GPU driver is present. PyTorch is not asked, because the answer decides how PyTorch
// must be imported.
bool may_have_gpu();

// Chooses the Python to test. The order of preference is `given` (from `--python`), GRADIFF_PYTHON,
// the link that scripts/setup left beside the binary, and `python3`.
std::string choose_python(const std::string& given);

}  // namespace gradiff
