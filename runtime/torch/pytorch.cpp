#include "runtime/torch/pytorch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "program/target/expectation.h"
#include "program/target/setting_trust.h"
#include "runtime/torch/machine_faults.h"
#include "runtime/torch/process/worker.h"
#include "runtime/torch/requests.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/machine.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kOldestTorch = "2.9";
constexpr std::string_view kInterpreterRemedy =
    "PyPI's Linux wheel of PyTorch brings the Triton that fits it: pip install torch numpy. With a "
    "CPU-only build, run: pip install triton numpy";

// Returns a sentence for an error message that says which build tools the user chose, such as "It
// was tried with CXX=clang++. ". Returns "" if the user chose none.
std::string describe_toolchain(const std::vector<Setting>& settings) {
  std::vector<std::string> choices =
      map_to_vector(settings, [](const Setting& each) { return each.name + " = " + each.value; });
  if (const char* compiler = std::getenv("CXX")) choices.push_back("CXX=" + shell_quote(compiler));
  return choices.empty() ? "" : printable("It was tried with " + join(choices) + ". ");
}

}  // namespace

bool may_have_gpu() {
  return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/dxg", "/dev/kfd"},
                             [](const char* path) { return ::access(path, F_OK) == 0; });
}

TorchOptions with_device_for(const std::vector<Target>& targets, TorchOptions options) {
  if (std::ranges::none_of(targets, &Target::is_interpreted)) return options;
  if (options.device == Device::kCuda) {
    throw InputError(
        "inductor_triton runs on the CPU, in Triton's interpreter; on a GPU, --backend inductor "
        "runs the real kernels");
  }
  options.device = Device::kCpu;
  return options;
}

PyTorch::PyTorch(TorchOptions options) : options_(std::move(options)) {
  if (options_.memory_bytes == 0) options_.memory_bytes = physical_memory() / 2;
  const bool wants_gpu = options_.device ? options_.device == Device::kCuda : may_have_gpu();
  try {
    if (wants_gpu) start(Preload::kImports);
    // If a worker sees no GPU, the launcher may have initialised CUDA by importing PyTorch, which
    // makes CUDA unusable after a fork. So try again with a launcher that imports nothing.
    if (wants_gpu && info_.gpu.empty()) start(Preload::kNothing);
    if (info_.gpu.empty() && options_.device != Device::kCuda) start(Preload::kCompiles);
    if (release_of(info_.version) < release_of(kOldestTorch)) {
      throw EnvironmentError(fmt::format("it has {}", info_.version));
    }
  } catch (const EnvironmentError& error) {
    throw EnvironmentError(fmt::format(
        "no usable PyTorch in {}: {}\nRun scripts/setup, or name a Python that has torch {} or "
        "later with --python or GRADIFF_PYTHON.",
        options_.python, error.what(), kOldestTorch));
  }
  device_ = options_.device.value_or(info_.gpu.empty() ? Device::kCpu : Device::kCuda);
  if (device_ == Device::kCuda && info_.gpu.empty()) {
    throw EnvironmentError(fmt::format(
        "--device cuda needs a GPU, but PyTorch {} {}, or use --device cpu.", info_.version,
        info_.cuda_version.empty() ? "was built without CUDA.\nInstall a CUDA build"
                                   : "finds none.\nCheck the driver with nvidia-smi"));
  }
  if (!options_.imports.empty()) load_imports();
}

void PyTorch::load_imports() {
  Json reply;
  try {
    reply = ask_worker({{"op", "try_imports"}, {"imports", to_json(options_.imports)}});
  } catch (const EnvironmentError& death) {
    throw InputError(fmt::format("--import ended the Python process: {}", death.what()));
  }
  if (const std::string error = reply.at("error"); !error.empty())
    throw InputError("--import failed:\n" +
                     join(map_to_vector(split(error, '\n'), printable), "\n"));
  reply.at("backends").get_to(info_.backends);
  reply.at("ops").get_to(info_.custom_ops);
  imports_ = options_.imports;
}

bool PyTorch::is_imported(const std::string& backend) const {
  return !imports_.empty() && backend_named(backend).is_third_party;
}

void PyTorch::start(Preload preload) {
  preload_ = preload;
  launcher_ = std::make_unique<Launcher>(options_.python, preload == Preload::kCompiles);
  if (preload != Preload::kNothing) {
    const Json request{{"op", "import"},
                       {"with_compiler", preload == Preload::kImports},
                       {"traces_lines", options_.traces_start_up}};
    const std::string error = launcher_->warm(request, [this] { keep_waiting(); });
    if (!error.empty()) throw EnvironmentError(error);
  }
  const Json reply = ask_worker({{"op", "describe"}, {"thorough", false}});
  info_ = {reply.at("torch"),    reply.at("python"), reply.at("cuda"),      reply.at("gpu"),
           reply.at("backends"), reply.at("triton"), reply.at("executable")};
  // A path that the user gave may be a script that sets up the environment, so it is preferred.
  if (Path(options_.python).has_parent_path())
    info_.executable = std::filesystem::absolute(options_.python);
}

bool TorchInfo::can_trace_lines() const { return release_of(python_version) >= std::vector{3, 12}; }

std::string PyTorch::describe() const {
  return fmt::format("PyTorch {} on {}", info_.version,
                     device_ == Device::kCpu ? "cpu" : "cuda (" + info_.gpu + ")");
}

void PyTorch::validate_backend(const std::string& backend) {
  if (const std::string module = module_of_backend(backend); !module.empty()) {
    // A file's `expect` line can name a backend, and must not be able to choose code to import.
    if (std::ranges::count(imports_, module, &Import::module) == 0) {
      throw InputError(printable(fmt::format("the backend {} needs --import {}", backend, module)));
    }
    const Json reply = ask_worker({{"op", "find_backend"}, {"backend", backend}});
    if (reply.contains("error")) throw InputError("--backend: " + reply.value("error", ""));
  } else if (!contains(info_.backends, name_in_torch(backend))) {
    const std::string hint = suggestion(backend, info_.backends);
    throw InputError(fmt::format(
        "PyTorch {} has no backend '{}'{}", info_.version, backend,
        hint.empty() ? "; 'gradiff doctor' lists those that it has, and --import adds your own"
                     : hint));
  }
}

void PyTorch::validate(const Target& target) {
  if (target.is_interpreted() && !why_no_interpreter().empty())
    throw EnvironmentError(why_no_interpreter());
  if (!target.backend.empty()) validate_backend(target.backend);
  if (!target.mode.empty() || !target.settings.empty()) {
    const Json reply = ask_worker(
        {{"op", "validate"}, {"mode", target.mode}, {"settings", to_json(target.settings)}});
    if (reply.contains("error"))
      throw InputError("--mode or --config: " + reply.value("error", ""));
  }
  const std::vector<Setting> toolchain = filter(target.settings, names_a_tool_or_path);
  const std::scoped_lock lock(warming_);
  if (toolchain.empty() || toolchain == toolchain_) return;
  toolchain_ = toolchain;
  warmed_.clear();
}

void PyTorch::prepare(const Target& target, Device device) {
  validate(target);
  // The launcher has no imports, and the user's backend may not support the ops of the warm-up. So
  // only PyTorch's part of such a backend is warmed up.
  std::string backend =
      is_imported(target.backend) ? std::string(default_backend().name) : target.backend;
  // The warm-up goes through `torch.compile`, which knows no backend that exports.
  if (target.exports()) backend = target.backend_record().simpler->name;
  if (const std::string error = warm(backend, device); !error.empty()) {
    throw EnvironmentError(fmt::format(
        "the backend {} cannot compile even a small function here: {}\n{}{}", target.backend,
        printable(split(error, '\n').front()), describe_toolchain(toolchain_),
        target.is_interpreted() ? kInterpreterRemedy : kToolchainRemedy));
  }
}

std::string PyTorch::warm(const std::string& backend, Device device) {
  const std::scoped_lock lock(warming_);
  const std::pair key{backend, device};
  if (backend.empty() || warmed_.contains(key)) return warmed_[key];
  Json request = backend_fields({backend}, 0);
  request.update({{"op", "warm"}, {"device", name_of(device)}, {"settings", to_json(toolchain_)}});
  // Without a GPU the launcher compiles, and later workers inherit its warm state. With a GPU that
  // would initialise CUDA and make it unusable in forked workers, so a throwaway worker compiles
  // instead, which only tests that the backend works.
  const std::string error = preload_ == Preload::kCompiles
                                ? launcher_->warm(request, [this] { keep_waiting(); })
                                : ask_worker(request).value("error", "");
  return warmed_[key] = error;
}

std::string PyTorch::why_no_interpreter() const {
  if (device_ == Device::kCuda) return "inductor_triton runs only with --device cpu";
  if (!info_.triton_version.empty()) return "";
  return fmt::format("inductor_triton needs Triton and NumPy, and {} cannot import both.\n{}",
                     options_.python, kInterpreterRemedy);
}

std::vector<PrivateName> PyTorch::private_names() {
  std::vector<PrivateName> names;
  const Json reply = ask_worker({{"op", "private_names"}});
  for (const Json& each : reply.at("names"))
    names.push_back({each.at("name"), each.at("needed_for"), each.at("present")});
  return names;
}

std::string PyTorch::vector_isa() {
  return ask_worker({{"op", "describe"}, {"thorough", true}}).at("vector_isa");
}

void PyTorch::keep_waiting() const {
  stop_if_interrupted();
  if (on_wait) on_wait();
}

Json PyTorch::ask_worker(const Json& request) {
  constexpr double kSecondsToImport = 600;
  Json reply;
  if (const auto failure = Worker(*this).exchange(request, kSecondsToImport, {}, reply)) {
    throw EnvironmentError(split(failure->message, '\n').back());
  }
  return reply;
}

std::string choose_python(const std::string& given) {
  if (!given.empty()) return given;
  const char* from_environment = std::getenv("GRADIFF_PYTHON");
  if (from_environment != nullptr && *from_environment != '\0') return from_environment;
  std::error_code ignored;

  const Path noted =
      std::filesystem::read_symlink(own_binary().parent_path() / "default-python", ignored);
  return std::filesystem::exists(noted, ignored) ? noted.string() : "python3";
}

}  // namespace gradiff
