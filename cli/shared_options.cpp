#include "cli/shared_options.h"

#include <fmt/core.h>

#include "program/constructs/values/opaque.h"
#include "program/target/backend.h"
#include "program/target/setting_trust.h"
#include "program/text/text.h"
#include "runtime/torch/inspection.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/machine.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Reads `--import`, and adds the module of each `--backend MODULE:ATTRIBUTE`.
std::vector<Import> read_imports(const Options& options) {
  std::vector<Import> imports = map_to_vector(options.texts("import"), read_import);
  for (const std::string& backend : options.texts("backend")) {
    const std::string module = module_of_backend(backend);
    if (module.empty() || std::ranges::count(imports, module, &Import::module) > 0) continue;
    imports.push_back(read_import(module));
    if (imports.back().module != module) {
      throw InputError(printable(fmt::format(
          "--backend: expected a module's name before the colon; give --import {} --backend {}{}",
          module, imports.back().module, backend.substr(module.size()))));
    }
  }
  return imports;
}

TorchOptions with_first_python(const Options& options) {
  constexpr double kMostGigabytes = 1e6;
  const std::vector<std::string> pythons = options.texts("python");
  TorchOptions torch{choose_python(pythons.empty() ? "" : pythons[0])};
  const std::string device = options.choice("device", {"auto", "cpu", "cuda"});
  if (device != "auto") torch.device = device == "cpu" ? Device::kCpu : Device::kCuda;
  torch.timeout_seconds = options.positive_number("timeout").value_or(torch.timeout_seconds);
  torch.memory_bytes = static_cast<uint64_t>(
      std::min(options.positive_number("memory").value_or(0), kMostGigabytes) * 0x1p30);
  torch.imports = read_imports(options);
  catch_interrupts();
  return torch;
}

std::string backend_help(const Backend* backend) {
  const char* remark = backend->is_interpreted() ? " (Triton kernels, interpreted on the CPU)"
                       : backend->is_native      ? " (gradiff's own small compiler)"
                                                 : "";
  return std::string(backend->name) + remark;
}

}  // namespace

void add_torch_options(Options& options) {
  options
      .add_repeatable("python", "PATH",
                      "the Python whose PyTorch to test (default: GRADIFF_PYTHON, else the one "
                      "that scripts/setup chose)")
      .add("device", "DEVICE", "auto, cpu or cuda (default: auto, which is cuda if there is a GPU)")
      .add("timeout", "SECONDS",
           "how long an eager run may go without progress before it counts as a hang; a compiled "
           "run gets longer (default: 60)")
      .add("memory", "GB",
           "the memory limit of each PyTorch process (default: half of the machine's)");
  add_import_option(options);
}

void add_import_option(Options& options) {
  options.add_repeatable("import", "FILE_OR_MODULE",
                         "your own Python code, which defines backends or custom ops to test");
}

std::vector<SampledOp> read_custom_ops(const Options& options, std::optional<Device> device) {
  if (!options.has("import")) return {};
  PyTorch torch({.python = choose_python(options.text("python")),
                 .device = device,
                 .imports = read_imports(options)});
  return inspect_custom_ops(torch);
}

Program load_runnable_program(const Path& path, const Options& options) {
  Program program = load_program(path);
  const std::vector<std::string> ops = custom_ops_in(program);
  if (ops.empty() || options.has("import")) return program;
  throw InputError(printable(
      fmt::format("{} calls {}, which is not one of the ops of PyTorch that a file may call. If it "
                  "is your own op, give the code that defines it with --import.",
                  path.string(), ops[0])));
}

TorchOptions read_torch_options(const Options& options) {
  if (options.texts("python").size() > 1) throw InputError("this command takes only one --python");
  return with_first_python(options);
}

void add_known_option(Options& options) {
  options
      .add_repeatable("known", "FILE",
                      "a JSON file of known causes, or a .prog file that describes one; their "
                      "divergences do not count as new")
      .add_repeatable("ignore-known", "NAME",
                      "treat a known cause as unknown, so that its divergences count as new");
}

KnownCauses read_known_causes(const Options& options) {
  KnownCauses known;
  for (const std::string& file : options.texts("known")) known.add_file(file);
  std::vector<std::string> ignored;
  for (const std::string& name : options.texts("ignore-known")) append_unique(ignored, name);
  for (const std::string& name : ignored) known.remove(name);
  return known;
}

void add_engine_options(Options& options) {
  options.add("reference", "ENGINE",
              "the eager engine to compare with: torch or native (default: the backend's own)");
  add_torch_options(options);
  options.add("baseline", "PYTHON",
              "the Python of an older PyTorch; a divergence that it has too does not count as new. "
              "To only see another PyTorch's verdict, give a second --python");
  add_known_option(options);
}

EngineOptions read_engine_options(const Options& options) {
  std::vector<std::string> others = options.texts("python");
  if (!others.empty()) others.erase(others.begin());
  return {with_first_python(options), others, options.text("baseline"), read_known_causes(options)};
}

void add_target_options(Options& options, const std::string& default_help) {
  const std::string help = fmt::format(
      "the compiler to test: {}, export or aot_inductor (both forward only), any other backend "
      "that is registered with PyTorch, or "
      "MODULE:ATTRIBUTE (default: "
      "{})",
      join(map_to_vector(builtin_backends(), backend_help)), default_help);
  const std::string mode_help =
      fmt::format("torch.compile's mode, for {}", inductor_backend().name);
  options.add_repeatable("backend", "NAME", help.c_str())
      .add("mode", "NAME", mode_help.c_str())
      .add_repeatable("config", "KEY=VALUE",
                      "one of PyTorch's settings, as in inductor.epilogue_fusion=False, "
                      "dynamo.specialize_float=True or functorch.cse=False");
}

Target read_target(const Options& options, const std::string& backend) {
  Target target{backend, Device::kCpu, options.text("mode")};
  target.imports = read_imports(options);
  const bool is_native = backend_named(backend).is_native;
  for (const std::string& text : options.texts("config")) {
    Setting setting = read_config_argument(text);
    if (setting.is_native() == is_native) target.settings.push_back(std::move(setting));
  }
  if (options.has("reference")) {
    target.reference = options.choice("reference", {"torch", "native"});
    // `reference` names the eager engine that the backend is compared with. It is left empty for
    // the default: eager PyTorch for PyTorch's backends, and native eager for the native backend.
    if (target.has_native_reference() == is_native) target.reference.clear();
  }
  return target;
}

namespace {

// Lists the backends that `--backend all` stands for. Where there is a GPU, Inductor itself runs
// Triton's kernels, so Triton's interpreter is left out.
std::vector<std::string> all_backends(const Options& options) {
  const std::string device = options.text("device", "auto");
  const bool is_on_gpu = device == "cuda" || (device == "auto" && may_have_gpu());
  std::vector<std::string> names;
  for (const Backend* backend : builtin_backends()) {
    if (backend->share_of_all > 0 && !(is_on_gpu && backend->is_interpreted()))
      names.emplace_back(backend->name);
  }
  return names;
}

std::vector<Target> targets_for(const Options& options, const std::vector<std::string>& names) {
  std::vector<std::string> backends;
  for (const std::string& backend : names) append_unique(backends, backend);
  // `check` passes an empty backend name as its default, to mean "the backend that the script
  // names". A user may not give an empty name with `--backend`.
  const bool has_unnamed =
      std::ranges::any_of(backends, [](const std::string& name) { return name.empty(); });
  if (options.has("backend") && has_unnamed) throw InputError("--backend: expected a name");
  if (options.has("mode") && std::ranges::none_of(backends, &Backend::is_inductor, backend_named) &&
      !has_unnamed) {
    throw InputError(
        fmt::format("--mode applies only to {0}; add --backend {0}", inductor_backend().name));
  }
  std::vector<Target> targets = map_to_vector(
      backends, [&](const std::string& backend) { return read_target(options, backend); });
  for (const std::string& text : options.texts("config")) {
    const Setting setting = read_config_argument(text);
    if (std::ranges::any_of(targets,
                            [&](const Target& each) { return contains(each.settings, setting); }))
      continue;
    throw InputError(fmt::format("--config {} applies only to {}", setting.name,
                                 setting.is_native()
                                     ? fmt::format("--backend {}", native_backend().name)
                                     : "PyTorch's backends"));
  }
  return targets;
}

}  // namespace

std::vector<Target> read_targets(const Options& options, const std::vector<std::string>& defaults) {
  if (contains(options.texts("backend"), kAllBackends))
    throw InputError(fmt::format("--backend {} is only for 'gradiff fuzz'", kAllBackends));
  return targets_for(options, options.has("backend") ? options.texts("backend") : defaults);
}

std::vector<Target> read_targets_with_all(const Options& options,
                                          const std::vector<std::string>& defaults) {
  std::vector<std::string> names;
  for (const std::string& name : options.has("backend") ? options.texts("backend") : defaults)
    append(names, name == kAllBackends ? all_backends(options) : std::vector{name});
  return targets_for(options, names);
}

void add_selection_options(Options& options) {
  options
      .add_repeatable(
          "ops", "LIST",
          "the ops or groups of ops to generate, separated by commas: NAME uses only "
          "those named, -NAME leaves one out, and NAME=3 sets its weight; ATen's names and "
          "a custom op's NAMESPACE::NAME work too, and 'opinfo' is the group of OpInfo's ops")
      .add_repeatable("features", "LIST",
                      "the features to generate, written as for --ops; 'gradiff ops' lists all ops "
                      "and features")
      .add_flag("forward-only", "generate no backward passes, and no tensors that require grad");
}

Selection read_selection(const Options& options, Device device) {
  Selection selection(device);
  selection.select_ops(join(options.texts("ops"), ","));
  selection.select_features(join(options.texts("features"), ","));
  selection.is_forward_only = options.has("forward-only");
  return selection;
}

void add_jobs_option(Options& options, const std::string& what) {
  options.add(
      "jobs", "N",
      fmt::format("how many {} at once (default: one for each core, but at most one for each 2 GB "
                  "of memory and of free GPU memory)",
                  what)
          .c_str());
}

unsigned read_jobs(const Options& options) {
  constexpr uint64_t kMostJobs = 1024;
  constexpr uint64_t kBytesPerJob = uint64_t{2} << 30U;
  const auto affordable = [&] {
    uint64_t bytes = physical_memory();
    // The default number of jobs is limited by free GPU memory as well as by RAM, because each
    // worker on a GPU holds its own CUDA context. That limit does not apply to runs on the CPU.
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
  options.add_flag(
      "same",
      "make repros also print the verdict of torch._dynamo.utils.same, given a float64 reference");
}

std::vector<Path> programs_and_subfolders(const Path& folder) {
  return filter(list_folder(folder), [](const Path& entry) {
    return entry.extension() == ".prog" ||
           std::filesystem::is_directory(std::filesystem::symlink_status(entry));
  });
}

std::vector<Path> program_files(const Path& path) {
  if (!std::filesystem::is_directory(path)) return {path};
  std::vector<Path> files;
  for (const Path& entry : programs_and_subfolders(path)) append(files, program_files(entry));
  return files;
}

}  // namespace gradiff
