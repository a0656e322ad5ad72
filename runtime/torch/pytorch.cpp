#include "runtime/torch/pytorch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "program/expectation.h"
#include "runtime/torch/requests.h"
#include "runtime/torch/worker.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/machine.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kOldestTorch = "2.9";

}  // namespace

bool may_have_gpu() {
  return std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/dxg", "/dev/kfd"},
                             [](const char* path) { return ::access(path, F_OK) == 0; });
}

PyTorch::PyTorch(TorchOptions options) : options_(std::move(options)) {
  if (options_.memory_bytes == 0) options_.memory_bytes = physical_memory() / 2;
  can_warm_ = options_.device == Device::kCpu || !may_have_gpu();
  try {
    launcher_ = std::make_unique<Launcher>(options_.python, can_warm_);
    if (const std::string error = warm(""); !error.empty()) throw EnvironmentError(error);
    const Json reply = ask_worker({{"op", "describe"}, {"thorough", false}});
    info_ = {reply.at("torch"), reply.at("python"), reply.at("cuda"), reply.at("gpu"),
             reply.at("backends")};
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
}

bool TorchInfo::can_trace_lines() const { return release_of(python_version) >= std::vector{3, 12}; }

std::string PyTorch::describe() const {
  return fmt::format("PyTorch {} on {}", info_.version,
                     device_ == Device::kCpu ? "cpu" : "cuda (" + info_.gpu + ")");
}

void PyTorch::prepare(const Target& target) {
  if (!target.backend.empty() && !contains(info_.backends, target.backend)) {
    const std::string hint = suggestion(target.backend, info_.backends);
    throw InputError(
        fmt::format("PyTorch {} has no backend '{}'{}", info_.version, target.backend,
                    hint.empty() ? "; 'gradiff doctor' lists those that it has" : hint));
  }
  if (!target.mode.empty() || !target.settings.empty()) {
    const Json reply = ask_worker(
        {{"op", "validate"}, {"mode", target.mode}, {"settings", to_json(target.settings)}});
    if (reply.contains("error"))
      throw InputError("--mode or --config: " + reply.value("error", ""));
  }
  if (const std::string error = warm(target.backend); !error.empty()) {
    throw EnvironmentError(fmt::format(
        "the backend {} cannot compile even a small function here: {}\nInductor needs a C++ "
        "compiler and Python's headers; 'gradiff doctor' checks each backend.",
        target.backend, split(error, '\n').front()));
  }
}

std::string PyTorch::warm(const std::string& backend) {
  if (!can_warm_ || contains(warmed_, backend)) return "";
  std::string error = launcher_->warm(backend, [this] { keep_waiting(); });
  if (error.empty()) warmed_.push_back(backend);
  return error;
}

std::string PyTorch::vector_isa() {
  return ask_worker({{"op", "describe"}, {"thorough", true}}).at("vector_isa");
}

void PyTorch::keep_waiting() const {
  if (interrupted()) throw Interrupted();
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
