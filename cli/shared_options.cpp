#include "cli/shared_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace gradiff {
namespace {

bool is_dotted_name(const std::string& text) {
  return std::ranges::all_of(split(text, '.'), [](const std::string& part) {
    return !part.empty() && std::isdigit(static_cast<unsigned char>(part[0])) == 0 &&
           std::ranges::all_of(part,
                               [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
  });
}

// Numbers and constants are themselves, and all else is a string: never code.
std::string python_literal(const std::string& text) {
  if (text == "true" || text == "True") return "True";
  if (text == "false" || text == "False") return "False";
  if (text == "none" || text == "None") return "None";
  if (text.find_first_not_of("+-.0123456789e") == std::string::npos &&
      text.find_first_of("0123456789") != std::string::npos)
    return text;
  const bool quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return python_quote(quoted ? text.substr(1, text.size() - 2) : text);
}

// "inductor.cpp.simdlen=0", "torch._inductor.config.cpp.simdlen=0" and, as in `torch.compile`'s
// options, "cpp.simdlen=0" are the same.
Setting read_setting(const std::string& text) {
  const size_t equals = text.find('=');
  const std::string key = text.substr(0, equals);
  if (equals == std::string::npos || !is_dotted_name(key)) {
    throw InputError(
        fmt::format("--config: expected KEY=VALUE, as in inductor.epilogue_fusion=False, not '{}'",
                    printable(text)));
  }
  const std::string value = python_literal(text.substr(equals + 1));
  if (key.starts_with("torch.") && key.find(".config.") != std::string::npos) return {key, value};
  for (const std::string package : {"dynamo.", "functorch.", "inductor."}) {
    if (key.starts_with(package))
      return {"torch._" + package + "config." + key.substr(package.size()), value};
  }
  return {"torch._inductor.config." + key, value};
}

}  // namespace

void add_torch_options(Options& options) {
  options
      .add("python", "PATH",
           "the Python whose PyTorch to test (default: GRADIFF_PYTHON, else the one that "
           "scripts/setup chose)")
      .add("device", "DEVICE", "auto, cpu or cuda (default: auto, which is cuda if there is a GPU)")
      .add("timeout", "SECONDS",
           "how long eager may go without progress; compiling gets longer (default: 60)")
      .add("memory", "GB", "the most memory for one worker (default: half of the machine's)");
}

TorchOptions read_torch_options(const Options& options) {
  constexpr double kMostGigabytes = 1e6;
  TorchOptions torch{choose_python(options.text("python"))};
  const std::string device = options.choice("device", {"auto", "cpu", "cuda"});
  if (device != "auto") torch.device = device == "cpu" ? Device::kCpu : Device::kCuda;
  torch.timeout_seconds = options.positive_number("timeout").value_or(torch.timeout_seconds);
  torch.memory_bytes = static_cast<uint64_t>(
      std::min(options.positive_number("memory").value_or(0), kMostGigabytes) * 0x1p30);
  catch_interrupts();
  return torch;
}

void add_target_options(Options& options, const std::string& default_backend) {
  const std::string help = fmt::format(
      "eager, aot_eager, aot_eager_decomp_partition, inductor or any other registered backend "
      "(default: {})",
      default_backend);
  options.add_repeatable("backend", "NAME", help.c_str())
      .add("mode", "NAME", "torch.compile's mode, for inductor")
      .add_repeatable("config", "KEY=VALUE",
                      "one of PyTorch's settings, as in inductor.epilogue_fusion=False, "
                      "dynamo.specialize_float=True or functorch.cse=False");
}

Target read_target(const Options& options, Device device) {
  return {"", device, options.text("mode"), map_to_vector(options.texts("config"), read_setting)};
}

std::vector<Target> read_targets(const Options& options, Device device,
                                 const std::vector<std::string>& defaults) {
  std::vector<std::string> backends;
  for (const std::string& backend : options.has("backend") ? options.texts("backend") : defaults)
    append_unique(backends, backend);
  if (options.has("backend") && contains(backends, ""))
    throw InputError("--backend: expected a name");
  if (options.has("mode") && !contains(backends, "inductor") && !contains(backends, "")) {
    throw InputError("--mode applies only to inductor; add --backend inductor");
  }
  return map_to_vector(backends, [&](const std::string& backend) {
    Target target = read_target(options, device);
    target.backend = backend;
    return target;
  });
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

void add_repro_options(Options& options) {
  options.add_flag("same", "repros also show torch._dynamo.utils.same against float64");
}

InvestigationOptions read_repro_options(const Options& options, const PyTorch& torch) {
  return {torch.info().version, {torch.describe(), options.has("same")}};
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
