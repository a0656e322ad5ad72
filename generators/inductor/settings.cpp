#include "generators/inductor/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "program/constructs/compiler/config.h"
#include "program/language/compilation.h"
#include "program/target/setting_trust.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr std::string_view kInductorConfig = "torch._inductor.config.";

// PyTorch does not mark the settings that may change a result, so their names have to tell. A
// setting is left alone if its name has one of these words.
const std::vector<std::string>& words_to_avoid() {
  static const std::vector<std::string> words = split(
      // These change numbers or errors on purpose, or make promises on the user's behalf.
      "unsafe fast tanh u20 upcast random rng rand4x inject assume asserts assert assertions error "
      "keep can discard freezing implicit numerics "
      // These are for debugging, measuring and caching.
      "debug log logging verbose trace test TESTING CHECKING warn warnings benchmark benchmarker "
      "benchmarking profile profiler profiling proton cache cached caching remote visualize hooks "
      "hook timeout worker subproc pool compile progress is fake developer provenance "
      "caches annotate comment name names store write wrap launch detection "
      // These need hardware, other processes or other settings.
      "cuda cudagraph cudagraphs cutlass cutedsl flydsl nvgemm rocm xpu halide mtia tma tlx pdl "
      "aot "
      "distributed dist collective comm bucket offload offloading lookup autotune autoheuristic "
      "tuning wrapper codegen default selective passes dce chunker",
      ' ');
  return words;
}

bool has_word(const std::string& name, const std::vector<std::string>& wanted) {
  const std::vector<std::string> words = split(replace_all(name, ".", "_"), '_');
  return std::ranges::find_first_of(words, wanted) != words.end();
}

std::vector<std::string> other_values(const std::string& name, const Value& usual) {
  if (usual.is<bool>()) return {usual.as<bool>() ? "False" : "True"};
  if (!usual.is<int64_t>() || usual.as<int64_t>() <= 2) return {};
  if (!has_word(name, {"threshold", "max", "min"})) return {};
  return {"2", std::to_string(4 * usual.as<int64_t>())};
}

std::string name_in(std::string_view text) { return std::string(text.substr(0, text.find('='))); }

void declare_setting(Builder& b, std::string text) {
  b.note_choice(name_in(text));
  b.declare(make("config", {}, {{"setting", Word{std::move(text)}}}));
}

// Settings that many users have or that switch a large part of Inductor on, and that are therefore
// drawn more often than the rest. Those in one entry are set together.
struct MajorSetting {
  std::string_view texts;
  double chance;
  bool is_for_triton = false;
  bool needs_freezing = false;
};

constexpr std::array<MajorSetting, 7> kMajorSettings{{
    // No SIMD instructions have a width of 1, so Inductor then writes scalar code.
    {"cpp.simdlen=1", 0.1},
    {"cpp.simdlen=256", 0.03},
    {"cpp_wrapper=True", 0.006},
    {"memory_planning=True", 0.06},
    {"memory_planning=True", 0.06, true},

    // Without ATen to choose from, Inductor uses its C++ templates and need not time anything.
    {"max_autotune=True max_autotune_gemm_backends=CPP", 0.35, false, true},
    {"enable_linear_binary_folding=True", 0.4, false, true},
}};

void add_major_settings(Builder& b, const Selection& selection) {
  const bool is_on_cpu = !selection.for_triton;
  for (const MajorSetting& setting : kMajorSettings) {
    if (setting.is_for_triton == is_on_cpu) continue;
    if (setting.needs_freezing && !b.profile().has(kFreezing)) continue;
    const std::vector<std::string> texts = split(setting.texts, ' ');
    if (!b.rng().chance(selection.choice_chance(name_in(texts[0]), setting.chance))) continue;
    for (const std::string& text : texts) declare_setting(b, text);
  }
  if (!is_on_cpu || !b.rng().chance(b.profile().has(kLargeSizes) ? 0.6 : 0.08)) return;
  b.declare(make("config", {}, {{"threads", b.rng().pick({2, 3, 4, 7})}}));
  // A low threshold makes Inductor split even small loops among the threads.
  if (!b.profile().has(kLargeSizes)) declare_setting(b, "cpp.min_chunk_size=2");
}

}  // namespace

std::vector<std::string> harmless_settings(const InstalledCompiler& installed, bool for_triton) {
  std::vector<std::string> texts;
  for (const auto& [full_name, usual] : installed.settings) {
    if (!full_name.starts_with(kInductorConfig)) continue;
    const std::string name = full_name.substr(kInductorConfig.size());
    if (name.starts_with(for_triton ? "cpp." : "triton.") || has_word(name, words_to_avoid()))
      continue;
    // These settings depend on one another, so triton.cpp draws them.
    if (for_triton && contains(triton_settings(), split(name, '.').back())) continue;
    for (const std::string& value : other_values(name, usual)) {
      if (is_plain_data({full_name, value})) texts.push_back(fmt::format("{}={}", name, value));
    }
  }
  return texts;
}

void add_inductor_settings(Builder& b, const Selection& selection) {
  if (b.profile().has(kFreezing)) declare_setting(b, "freezing=True");
  if (selection.weight(kConfig) == 0) return;
  add_major_settings(b, selection);
  const std::vector<std::string>& texts = selection.harmless_settings();
  if (texts.empty() || !b.rng().chance(0.35 * selection.weight(kConfig))) return;
  const std::vector<double> weights = map_to_vector(
      texts, [&](const std::string& text) { return selection.choice_weight(name_in(text)); });
  for (int64_t count = b.rng().between(1, 6); count > 0; --count)
    declare_setting(b, texts[b.rng().weighted(weights)]);
  // Some optional passes, such as those that batch similar ops, have no patterns to turn them on.
  const InstalledCompiler& installed = *b.profile().installed;
  for (const auto* passes : {&installed.pre_grad_passes, &installed.post_grad_passes}) {
    for (const std::string& pass : *passes) {
      if (b.rng().chance(0.01 * selection.choice_weight(pass))) turn_on_pass(b, pass);
    }
  }
}

std::vector<std::string> drawn_setting_names(const Selection& selection) {
  std::vector<std::string> names = selection.installed()->pre_grad_passes;
  append(names, selection.installed()->post_grad_passes);
  for (const std::string& text : selection.harmless_settings()) names.push_back(name_in(text));
  for (const MajorSetting& setting : kMajorSettings) names.push_back(name_in(setting.texts));
  return names;
}

bool is_major_setting(const std::string& name) {
  return std::ranges::any_of(
      kMajorSettings, [&](const MajorSetting& setting) { return name_in(setting.texts) == name; });
}

bool is_drawn_only_with_freezing(const std::string& name) {
  return std::ranges::any_of(kMajorSettings, [&](const MajorSetting& setting) {
    return setting.needs_freezing && name_in(setting.texts) == name;
  });
}

void turn_on_pass(Builder& b, const std::string& pass) {
  const InstalledCompiler& installed = *b.profile().installed;
  const auto turn_on = [&](const char* option, const std::vector<std::string>& passes) {
    if (!contains(passes, pass)) return;
    b.note_choice(pass);
    // The passes that split and concatenate expect the graph that a normalization pass leaves.
    for (const std::string& each : passes) {
      if (each == pass || each.starts_with("normalization"))
        b.declare(make("config", {}, {{option, Word{each}}}));
    }
  };
  turn_on("pre_grad_pass", installed.pre_grad_passes);
  turn_on("post_grad_pass", installed.post_grad_passes);
  if (installed.settings.contains(std::string(kInductorConfig) + pass))
    declare_setting(b, pass + "=True");
}

void drop_unsound_freezing(Program& program) {
  if (!compilation_of(program).freezes_weights) return;
  int calls = 0;
  for_each_statement(program.main, [&](const Statement& each) { calls += each.has(Trait::kCall); });
  if (calls == 1 && !uses(program, Trait::kInPlace) && !uses(program, Trait::kDifferentiates))
    return;
  for (Statement& each : program.declarations) {
    if (turns_freezing_on(each)) each["setting"] = kNone;
  }
}

}  // namespace gradiff
