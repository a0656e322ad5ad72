// `config(...)`, with which a program sets compiler options that should not change any result.
#include "program/constructs/compiler/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "program/build/builder.h"
#include "program/language/compilation.h"
#include "program/language/table.h"
#include "program/python/python_names.h"
#include "program/python/writer.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr int64_t kMostThreads = 256;

struct ConfigOption {
  std::string name;
  // The package of `torch` whose config module holds the option: "_inductor" means
  // `torch._inductor.config`. Empty for an option that gradiff reads and PyTorch does not.
  std::string package;
  // The values that the option accepts. The generator draws one that is not PyTorch's default.
  Domain domain;
  // The option's prefix within its config module, or empty. For example, "triton." puts the option
  // in `torch._inductor.config.triton`.
  std::string group = {};

  std::string full_name() const {
    return fmt::format("torch.{}.config.{}{}", package, group, name);
  }
};

// The options whose value is itself the name of a setting or a pass. A program has one `config`
// statement for each such value, so that the reducer can remove them one by one.
constexpr std::array kNamingOptions{"setting", "pre_grad_pass", "post_grad_pass"};

Domain switched(bool value) {
  return {Kind::kFlag, [value](Draw&) { return Value(value); }};
}

// The `config` options that are not specific to Triton. An option need not exist in every PyTorch:
// a program that sets a missing one is skipped, and a campaign does not generate it.
const std::vector<ConfigOption>& general_options() {
  static const std::vector<ConfigOption> all{
      {"compiled_autograd", "_dynamo", {Kind::kFlag}},
      {"capture_scalar_outputs", "_dynamo", switched(true)},
      {"automatic_dynamic_shapes", "_dynamo", switched(false)},
      {"specialize_float", "_dynamo", switched(true)},
      {"activation_memory_budget", "_functorch", numbers({0.0, 0.0, 0.3, 0.7})},
      {"aggressive_recomputation", "_functorch", switched(true)},
      {"cse", "_functorch", switched(false)},
      {"donated_buffer", "_functorch", switched(false)},
      {"view_replay_for_aliased_outputs", "_functorch", switched(false)},
      {"enable_autograd_cache", "_functorch", switched(false)},
      {"fx_graph_cache", "_inductor", switched(false)},
      {"epilogue_fusion", "_inductor", switched(false)},
      {"layout_optimization", "_inductor", switched(false)},
      {"force_layout_optimization", "_inductor", switched(true)},
      {"emulate_precision_casts", "_inductor", switched(true)},
      {"fallback_random", "_inductor", {Kind::kFlag}},
      {"pattern_matcher", "_inductor", switched(false)},
      {"inplace_buffers", "_inductor", switched(false)},
      {"allow_buffer_reuse", "_inductor", switched(false)},
      {"aggressive_fusion", "_inductor", switched(true)},
      {"tf32", "", {Kind::kFlag, [](Draw& d) { return Value(d.rng().chance(0.5)); }}},
      {"conv_algorithm", "", integers(0, 7)},
      {"conv_channels_last", "", switched(true)},
  };
  return all;
}

const std::vector<ConfigOption>& triton_options() {
  static const std::vector<ConfigOption> all{
      {"block_sizes", "", integers(1, 999)},
      {"persistent_reductions", "_inductor", switched(false), "triton."},
      {"force_cooperative_reductions", "_inductor", switched(true), "triton."},
      {"multi_kernel", "_inductor", integers(2, 3), "triton."},
      {"mix_order_reduction_non_strict_mode", "_inductor", switched(true), "triton."},
      {"prefer_nd_tiling", "_inductor", switched(true), "triton."},
      {"tile_reductions", "_inductor", switched(true), "triton."},
      {"max_tiles", "_inductor", integers(1, 3), "triton."},
      {"coalesce_tiling_analysis", "_inductor", switched(false), "triton."},
      {"dense_indexing", "_inductor", switched(true), "triton."},
      {"use_block_ptr", "_inductor", switched(true), "triton."},
      {"use_tensor_descriptor", "_inductor", switched(true), "triton."},
      {"assume_aligned_inputs", "_inductor", switched(true)},
      {"native_matmul", "_inductor", switched(true), "triton."},
      {"combo_kernels", "_inductor", switched(true)},
      {"split_reductions", "_inductor", switched(false)},
      {"split_reductions_as_grid", "_inductor", switched(true), "triton."},
      {"unroll_reductions_threshold", "_inductor", integers(1, 2)},
      {"padding_stride_threshold", "_inductor", integers(0, 8)},
      {"max_autotune_pointwise", "_inductor", switched(true)},
  };
  return all;
}

std::optional<Setting> named_setting(const Statement& config) {
  if (config["setting"].is_none()) return std::nullopt;
  return read_setting(config["setting"].word(), "setting");
}

// Writes one assignment that turns on all of the program's optional passes of this stage.
void lift_passes(PythonWriter& out, const std::string& stage) {
  std::vector<std::string> entries;
  for (const Statement& each : out.program().declarations) {
    if (each.has(Trait::kSetting) && !each[stage + "_pass"].is_none())
      entries.push_back(python_quote(each[stage + "_pass"].word()) + ": {}");
  }
  if (entries.empty()) return;
  out.add_setting(
      fmt::format("torch._inductor.config.{}_fusion_options = {{{}}}", stage, join(entries)));
}

void lift_config(PythonWriter& out, const Statement& config) {
  for (const auto* options : {&general_options(), &triton_options()}) {
    for (const ConfigOption& option : *options) {
      if (config[option.name].is_none() || option.package.empty()) continue;
      out.add_setting(option.full_name() + " = " + out.spell(config)[option.name]);
    }
  }
  if (const std::optional<Setting> setting = named_setting(config))
    out.add_setting(setting->name + " = " + setting->value);
  if (!config["threads"].is_none())
    out.add_setting(out.spell(config).fill("torch.set_num_threads({threads})"));
  lift_passes(out, "pre_grad");
  lift_passes(out, "post_grad");
}

// Refuses what is safe in a file but would break the program's Python, its checks or the machine.
void check_named_setting(const Setting& setting) {
  require(!setting.is_native(), "a setting of PyTorch");
  require(std::ranges::none_of(split(setting.name, '.'), is_python_keyword), "a setting's name");
  require(setting.value.size() < 2 || !setting.value.starts_with('0') || setting.value[1] == '.',
          "a number without leading zeros");
  require(!setting.name.ends_with("threads") || setting.value == "True" || setting.value == "False",
          "the option `threads` instead of this setting");
  require(!setting.name.ends_with(".compiled_autograd"),
          "the option `compiled_autograd` instead of this setting");
  require(setting.name.find("cudagraph") == std::string::npos,
          "`compile(mode=...)` instead of a setting for CUDA graphs");
}

void check_config(Checker& checker, const Statement& config, const Args& a) {
  if (config["compiled_autograd"] == true) checker.facts().compiled_autograd_flag = true;
  require(!a.has("threads") || (a.integer("threads") > 0 && a.integer("threads") <= kMostThreads),
          "from 1 to 256 threads");
  try {
    if (const std::optional<Setting> setting = named_setting(config)) check_named_setting(*setting);
  } catch (const InputError& refusal) {
    throw RuleError(refusal.what());
  }
}

std::vector<std::string> config_terms(const Statement& config, const Program& /*program*/) {
  std::vector<std::string> terms;
  for (size_t i = 0; i < config.args.size(); ++i) {
    if (config.has_default(i)) continue;
    const std::string& option = config.op->params[i].name;
    const std::string& text = contains(kNamingOptions, option) ? config.args[i].word() : option;
    terms.push_back(text.substr(0, text.find('=')));
  }
  return terms;
}

void add_config(Builder& b) {
  Statement config = make("config");
  for (int count = b.rng().pick({1, 1, 2, 3}); count > 0; --count) {
    const ConfigOption& option = b.rng().pick(general_options());
    if (option.domain.draw) config[option.name] = option.domain.draw(b);
  }
  b.declare(std::move(config));
}

bool is_config(const Statement& statement) { return statement.has(Trait::kSetting); }

}  // namespace

Value config_value(const Program& program, std::string_view setting) {
  Value value;
  for (const Statement& each : program.declarations) {
    if (is_config(each) && !each[setting].is_none()) value = each[setting];
  }
  return value;
}

void set_config_value(Program& program, std::string_view setting, const Value& value) {
  Block& declarations = program.declarations;
  if (std::ranges::none_of(declarations, is_config))
    declarations.insert(declarations.begin(), make("config"));
  for (Statement& each : declarations) {
    if (is_config(each)) each[setting] = kNone;
  }
  (*std::ranges::find_if(declarations, is_config))[setting] = value;
}

bool turns_freezing_on(const Statement& statement) {
  const std::optional<Setting> setting =
      is_config(statement) ? named_setting(statement) : std::nullopt;
  return setting && setting->name.ends_with(".freezing") &&
         !contains(std::array{"False", "None", "0"}, setting->value);
}

void merge_configs(Program& program) {
  Block configs{make("config")};
  for (const Statement& each : program.declarations) {
    for (size_t i = 0; is_config(each) && i < each.args.size(); ++i) {
      if (each.has_default(i)) continue;
      const std::string& option = each.op->params[i].name;
      if (contains(kNamingOptions, option)) {
        append_unique(configs, make("config", {}, {{option, each.args[i]}}));
      } else {
        configs[0].args[i] = each.args[i];
      }
    }
  }
  std::erase_if(program.declarations, is_config);
  program.declarations.insert(program.declarations.begin(), configs.begin(), configs.end());
}

void drop_missing_settings(Program& program, const InstalledCompiler& installed) {
  for (Statement& each : program.declarations) {
    if (!is_config(each)) continue;
    for (const auto* options : {&general_options(), &triton_options()}) {
      for (const ConfigOption& option : *options) {
        if (!option.package.empty() && !installed.settings.contains(option.full_name()))
          each[option.name] = kNone;
      }
    }
    const std::optional<Setting> setting = named_setting(each);
    if (setting && !installed.settings.contains(setting->name)) each["setting"] = kNone;
  }
}

std::vector<std::string_view> triton_settings() {
  return map_to_vector(triton_options(),
                       [](const ConfigOption& option) { return std::string_view(option.name); });
}

void declare_config(Table& t) {
  t.group("setting", Form::kDeclaration);
  Op& config = t.add("config");
  for (const auto* options : {&general_options(), &triton_options()}) {
    for (const ConfigOption& option : *options) config.option(option.name, kNone, option.domain);
  }
  for (const char* option : kNamingOptions) config.option(option, kNone, {Kind::kText});
  config.option("threads", kNone, {Kind::kInteger})
      .with(Trait::kSetting)
      .does(check_config)
      .lifted(lift_config)
      .compiles([](const Statement& statement, Compilation& summary) {
        summary.has_compiled_autograd |= statement["compiled_autograd"] == true;
        summary.freezes_weights |= turns_freezing_on(statement);
      })
      .identified(config_terms);
  t.generate(Slot::kSetUp, kConfig, 1, add_config);
}

}  // namespace gradiff
