#pragma once

#include <optional>
#include <string>
#include <vector>

#include "program/ir/dtype.h"
#include "program/target/backend.h"
#include "program/target/import.h"
#include "program/target/setting.h"

namespace gradiff {

// What a program's text leaves open: the device that it runs on, and what compiles it.
struct Target {
  std::string backend = std::string(default_backend().name);
  Device device = Device::kCpu;
  // Inductor's `torch.compile(mode=...)`, for the functions that name no mode of their own.
  std::string mode = {};
  std::vector<Setting> settings = {};
  // The engine that makes the eager run: "torch" or "native". If empty, it is the engine that the
  // backend belongs to.
  std::string reference = {};
  // The seed from which kernels' block sizes are drawn in Triton's interpreter. A program's own
  // `config(block_sizes=N)` overrides it.
  int64_t block_sizes = 0;
  // If set, the Python source uses a GPU when it finds one, whatever `device` is.
  bool picks_device = false;
  // If set, the Python source may call the functions that gradiff's worker provides.
  bool runs_in_worker = false;
  // If set, the worker builds Inductor's C++ kernels in its own, quicker way. A divergence that is
  // seen in this way counts only once Inductor's own build shows it.
  bool quick_build = false;
  // If set, the Python source does not seed the random generators, because the program was seen to
  // draw nothing from them.
  bool omits_seed = false;
  // If this is set, the worker skips these parts of PyTorch's compiler, and reports the parts that
  // it used. triage/identify/compiler_parts.h explains their names.
  std::optional<std::vector<std::string>> skipped_parts = {};
  // A standalone script imports these first. A worker has them already.
  std::vector<Import> imports = {};

  const Backend& backend_record() const { return backend_named(backend); }
  bool is_native() const { return backend_record().is_native; }
  bool is_inductor() const { return backend_record().is_inductor; }
  bool is_third_party() const { return backend_record().is_third_party; }
  bool exports() const { return backend_record().exports; }
  bool is_interpreted() const { return backend_record().is_interpreted(); }
  bool generates_triton() const {
    return is_interpreted() || (is_inductor() && device == Device::kCuda);
  }

  // Whether the eager run was explicitly assigned to PyTorch, as when the native backend is
  // compared with eager PyTorch. `has_native_reference` is the opposite pairing.
  bool has_torch_reference() const { return reference == "torch"; }
  bool has_native_reference() const { return reference == "native"; }

  std::string device_in_python() const;
  std::string backend_in_python() const;
  bool operator==(const Target&) const = default;
};

// Returns the target with its backend replaced by the one for passes-only runs, which skips code
// generation. Empty if the backend has no such variant.
std::optional<Target> passes_only_target(Target target);

// Returns the target with `quick_build` set if its backend builds C++ kernels, and otherwise
// unchanged.
Target with_quick_build(Target target);

}  // namespace gradiff
