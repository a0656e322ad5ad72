#include "program/target/setting_trust.h"

#include <algorithm>
#include <array>

#include "support/containers.h"
#include "support/numbers.h"
#include "support/text.h"

namespace gradiff {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::array<std::string_view, 4> kConfigModules{
    "torch._dynamo.config.", "torch._functorch.config.", "torch._inductor.config.",
    "torch.compiler.config."};

// The settings that a file may give a string value, because in PyTorch 2.11 to 2.16 the string only
// picks one of a few behaviours. Any other setting's string might reach a command line, generated
// code or an import.
constexpr std::array kWordSettings{"activation_memory_budget_runtime_estimator",
                                   "activation_memory_budget_solver",
                                   "automatic_dynamic_shapes_mark_as",
                                   "backward_pass_autocast",
                                   "cpu_backend",
                                   "cuda_backend",
                                   "custom_op_default_layout_constraint",
                                   "descriptive_names",
                                   "disabled_passes",
                                   "enable_floating_point_contract_flag",
                                   "inject_log1p_bug_TESTING_ONLY",
                                   "inject_relu_bug_TESTING_ONLY",
                                   "max_autotune_conv_backends",
                                   "max_autotune_conv_bwd_input_backends",
                                   "max_autotune_conv_bwd_weight_backends",
                                   "max_autotune_flex_search_space",
                                   "max_autotune_gemm_backends",
                                   "max_autotune_gemm_search_space",
                                   "memory_pool",
                                   "mixed_mm_choice",
                                   "numerics",
                                   "numpy_default_complex",
                                   "numpy_default_float",
                                   "numpy_default_int",
                                   "optimize_ddp",
                                   "pre_grad_pass_timing",
                                   "saved_tensors_hooks_filtering_mode",
                                   "side_effect_replay_policy",
                                   "triton_kernel_default_layout_constraint"};

bool has_only(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || punctuation.find(c) != std::string_view::npos;
  });
}

bool is_constant(const std::string& value) {
  const bool is_number = value.find_first_not_of("+-.0123456789e") == std::string::npos &&
                         read_whole<double>(value.substr(value.starts_with('+') ? 1 : 0));
  return is_number || value == "True" || value == "False" || value == "None";
}

bool is_quoted_words(const std::string& value) {
  return value.size() > 2 && value.front() == value.back() &&
         (value[0] == '"' || value[0] == '\'') &&
         has_only(std::string_view(value).substr(1, value.size() - 2), "_,");
}

// Splits "torch._inductor.config.cpp.simdlen" into "cpp" and "simdlen". Empty for a name outside
// PyTorch's config modules.
std::vector<std::string> path_in_config(const std::string& name) {
  for (const std::string_view module : kConfigModules) {
    if (name.starts_with(module)) return split(name.substr(module.size()), '.');
  }
  return {};
}

// Whether the setting makes PyTorch write files or use the network. Even a boolean setting can,
// such as one that turns on a remote cache or a debug dump.
bool reaches_outside(const std::vector<std::string>& path, const std::string& value) {
  const auto is_outward = [](const std::string& word) {
    return contains(Words{"remote", "upload", "dump", "cprofile"}, word);
  };
  return value != "False" && value != "None" &&
         (path[0] == "trace" || contains(Words{"save_args", "save_temps"}, path.back()) ||
          std::ranges::any_of(split(path.back(), '_'), is_outward));
}

}  // namespace

bool names_a_tool_or_path(const Setting& setting) {
  const std::vector<std::string> words = split(split(setting.name, '.').back(), '_');
  return contains(Words{"cxx", "cflags", "ldflags", "march", "libs", "library", "dir", "path",
                        "logpath", "home", "root"},
                  words.back()) ||
         setting.name.ends_with("_file_name");
}

bool is_plain_data(const Setting& setting) {
  // A setting of the native engines is harmless, because it never becomes Python.
  if (setting.is_native()) return has_only(setting.name, "._");
  const std::vector<std::string> path = path_in_config(setting.name);
  const auto is_public_name = [](const std::string& part) {
    return has_only(part, "_") && std::isalpha(static_cast<unsigned char>(part[0])) != 0;
  };
  if (path.empty() || path.size() > 2 || !std::ranges::all_of(path, is_public_name)) return false;
  // A config module's own imports, such as `os`, are among its attributes. Refuse those names, so
  // that a file cannot assign to something like `torch._dynamo.config.os.sep`.
  if (contains(Words{"os", "sys", "torch"}, path[0])) return false;
  if (names_a_tool_or_path(setting) || reaches_outside(path, setting.value)) return false;
  return is_constant(setting.value) ||
         (contains(kWordSettings, path.back()) && is_quoted_words(setting.value));
}

}  // namespace gradiff
