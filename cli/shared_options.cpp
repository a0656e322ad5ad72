#include "cli/shared_options.h"

#include <fmt/core.h>

#include "program/target/setting_trust.h"
#include "runtime/native/engine.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/machine.h"
#include "support/text.h"

namespace gradiff {
namespace {

TorchOptions with_first_python(const Options& options) {
  constexpr double kMostGigabytes = 1e6;
  const std::vector<std::string> pythons = options.texts("python");
  TorchOptions torch{choose_python(pythons.empty() ? "" : pythons[0])};
  const std::string device = options.choice("device", {"auto", "cpu", "cuda"});
  if (device != "auto") torch.device = device == "cpu" ? Device::kCpu : Device::kCuda;
  torch.timeout_seconds = options.positive_number("timeout").value_or(torch.timeout_seconds);
  torch.memory_bytes = static_cast<uint64_t>(
      std::min(options.positive_number("memory").value_or(0), kMostGigabytes) * 0x1p30);
  catch_interrupts();
  return torch;
}

}  // namespace

void add_torch_options(Options& options) {
  options
      .add_repeatable("python", "PATH",
                      "the Python whose PyTorch to test (default: GRADIFF_PYTHON, else the one "
                      "that scripts/setup chose)")
      .add("device", "DEVICE", "auto, cpu or cuda (default: auto, which is cuda if there is a GPU)")
      .add("timeout", "SECONDS",
           "how long eager may go without progress; compiling gets longer (default: 60)")
      .add("memory", "GB", "the most memory for one worker (default: half of the machine's)");
}

TorchOptions read_torch_options(const Options& options) {
  if (options.texts("python").size() > 1) throw InputError("this command takes only one --python");
  return with_first_python(options);
}

void add_known_option(Options& options) {
  options.add_repeatable("known", "FILE", "further known causes, as JSON");
}

KnownCauses read_known_causes(const Options& options) {
  KnownCauses known;
  for (const std::string& file : options.texts("known")) known.add_file(file);
  return known;
}

void add_engine_options(Options& options) {
  options.add("reference", "ENGINE",
              "whose eager engine judges: torch or native (default: the backend's own)");
  add_torch_options(options);
  options.add("baseline", "PYTHON",
              "an older PyTorch: what it gets wrong too is not new. A second --python only shows "
              "its verdict");
  add_known_option(options);
}

EngineOptions read_engine_options(const Options& options) {
  std::vector<std::string> others = options.texts("python");
  if (!others.empty()) others.erase(others.begin());
  return {with_first_python(options), others, options.text("baseline"), read_known_causes(options)};
}

void add_target_options(Options& options, const std::string& default_backend) {
  const std::string help = fmt::format(
      "eager, aot_eager, aot_eager_decomp_partition, inductor, inductor_triton (Triton kernels, "
      "interpreted on the CPU), any other registered backend, or "
      "native (default: {})",
      default_backend);
  options.add_repeatable("backend", "NAME", help.c_str())
      .add("mode", "NAME", "torch.compile's mode, for inductor")
      .add_repeatable("config", "KEY=VALUE",
                      "one of PyTorch's settings, as in inductor.epilogue_fusion=False, "
                      "dynamo.specialize_float=True or functorch.cse=False");
}

Target read_target(const Options& options, const std::string& backend) {
  Target target{backend, Device::kCpu, options.text("mode")};
  const bool is_native = backend_named(backend).is_native;
  for (const std::string& text : options.texts("config")) {
    Setting setting = read_config_argument(text);
    if (setting.is_native() == is_native) target.settings.push_back(std::move(setting));
  }
  if (options.has("reference")) {
    const std::string reference = options.choice("reference", {"torch", "native"});
    if (backend_named(reference).is_native != is_native) target.reference = reference;
  }
  return target;
}

std::vector<Target> read_targets(const Options& options, const std::vector<std::string>& defaults) {
  std::vector<std::string> backends;
  for (const std::string& backend : options.has("backend") ? options.texts("backend") : defaults)
    append_unique(backends, backend);
  if (options.has("backend") && contains(backends, ""))
    throw InputError("--backend: expected a name");
  if (options.has("mode") && std::ranges::none_of(backends, &Backend::is_inductor, backend_named) &&
      !contains(backends, "")) {
    throw InputError("--mode applies only to inductor; add --backend inductor");
  }
  std::vector<Target> targets = map_to_vector(
      backends, [&](const std::string& backend) { return read_target(options, backend); });
  for (const std::string& text : options.texts("config")) {
    const Setting setting = read_config_argument(text);
    if (std::ranges::any_of(targets,
                            [&](const Target& each) { return contains(each.settings, setting); }))
      continue;
    throw InputError(fmt::format("--config {} applies only to {}", setting.name,
                                 setting.is_native() ? "--backend native" : "PyTorch's backends"));
  }
  return targets;
}

void add_selection_options(Options& options) {
  options
      .add_repeatable(
          "ops", "LIST",
          "ops or groups, with commas: NAME for only these, -NAME to leave out, NAME=3 to weight")
      .add_repeatable("features", "LIST", "the same for features; 'gradiff ops' lists both");
}

Selection read_selection(const Options& options, Device device) {
  Selection selection(device);
  selection.select_ops(join(options.texts("ops"), ","));
  selection.select_features(join(options.texts("features"), ","));
  return selection;
}

void add_jobs_option(Options& options, const std::string& what) {
  options.add("jobs", "N",
              fmt::format("how many {} at once (default: the cores, but at most one for each 2 GB "
                          "of memory and of free GPU memory)",
                          what)
                  .c_str());
}

unsigned read_jobs(const Options& options) {
  constexpr uint64_t kMostJobs = 1024;
  constexpr uint64_t kBytesPerJob = uint64_t{2} << 30U;
  const auto affordable = [&] {
    uint64_t bytes = physical_memory();
    // Each worker on a GPU holds a CUDA context of its own there.
    const bool is_on_cpu =
        options.text("device") == "cpu" ||
        std::ranges::any_of(options.texts("backend"), &Backend::is_interpreted, backend_named);
    if (const auto on_gpu = is_on_cpu ? std::nullopt : free_gpu_memory())
      bytes = std::min(bytes, *on_gpu);
    return std::clamp<uint64_t>(bytes / kBytesPerJob, 1, core_count());
  };
  const uint64_t jobs = options.has("jobs") ? options.count("jobs").value() : affordable();
  if (jobs == 0 || jobs > kMostJobs)
    throw InputError(fmt::format("--jobs: expected a number from 1 to {}", kMostJobs));
  return static_cast<unsigned>(jobs);
}

void add_same_option(Options& options) {
  options.add_flag("same", "repros also show torch._dynamo.utils.same against float64");
}

std::vector<Path> program_files(const Path& path) {
  if (!std::filesystem::is_directory(path)) return {path};
  std::vector<Path> files;
  for (const Path& entry : list_folder(path)) {
    const bool is_real_folder =
        std::filesystem::is_directory(std::filesystem::symlink_status(entry));
    if (is_real_folder || entry.extension() == ".prog") append(files, program_files(entry));
  }
  return files;
}

}  // namespace gradiff
