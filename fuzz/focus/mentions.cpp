#include "fuzz/focus/mentions.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "generators/inductor/settings.h"
#include "program/constructs/compiler/config.h"
#include "program/language/aten_names.h"
#include "support/containers.h"
#include "support/files.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr double kMentionedWeight = 20;
// A setting after which a file is named, as `memory_planning`, usually decides whether it runs at
// all, so nearly every program gets that setting.
constexpr double kNamesakeWeight = 200;

// Splits Python source into names, each with its dotted qualifiers, as in "aten.add.Tensor".
std::set<std::string> dotted_names(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_' && c != '.'; }, ' ');
  const std::vector<std::string> names = split(text, ' ');
  return {names.begin(), names.end()};
}

void favour_ops(Selection& selection, const std::set<std::string>& names) {
  std::set<const Op*> ops;
  for (const std::string& name : names) {
    if (!name.starts_with("aten.") && !name.starts_with("torch.") && !name.starts_with("prims."))
      continue;
    for (const Op* op : ops_for_aten_name(name)) ops.insert(op);
  }
  for (const Op* op : ops) selection.favour(*op, kMentionedWeight);
}

// Whether a file is named after a setting, as cpp_wrapper_cpu.py is after `cpp_wrapper`.
bool is_namesake(const std::string& file, const std::string& setting) {
  const std::string stem = Path(file).stem().string();
  return contains(setting, '_') && contains(stem, '_') &&
         (stem.find(setting) != std::string::npos || setting.find(stem) != std::string::npos);
}

void favour_settings(Selection& selection, const std::map<std::string, std::string>& texts,
                     const std::set<std::string>& names) {
  std::set<std::string> last_parts;
  for (const std::string& name : names) last_parts.insert(split(name, '.').back());
  bool needs_freezing = false;
  for (const std::string& setting : drawn_setting_names(selection)) {
    const std::string key = split(setting, '.').back();
    const bool is_named = std::ranges::any_of(
        texts, [&](const auto& entry) { return is_namesake(entry.first, key); });
    if (!is_named && !last_parts.contains(key)) continue;
    selection.favour_choice(setting, is_named ? kNamesakeWeight : kMentionedWeight);
    selection.suggest(kConfig, 2.5);
    // Optional passes seldom find anything to rewrite except in the programs of `near_miss`.
    if (contains(selection.installed()->pre_grad_passes, setting))
      selection.suggest(kNearMiss, 1 / kNearMiss.share);
    needs_freezing |= is_drawn_only_with_freezing(setting);
  }
  if (needs_freezing || last_parts.contains("freezing")) selection.suggest(kFreezing, 6);
}

void favour_patterns(Selection& selection, const std::string& file) {
  for (const Pattern& pattern : selection.installed()->patterns) {
    if (pattern.file != file) continue;
    selection.favour_choice(pattern.name, kNamesakeWeight);
    selection.suggest(kNearMiss, 1 / kNearMiss.share);
    selection.suggest(kSharedOperands, 0.3);
    if (pattern.needs_freezing) selection.suggest(kFreezing, 8);
  }
}

}  // namespace

void favour_mentioned(Selection& selection, const std::map<std::string, std::string>& texts) {
  std::set<std::string> names;
  for (const auto& [file, text] : texts) names.merge(dotted_names(text));
  favour_ops(selection, names);
  if (selection.installed() == nullptr || !selection.for_inductor) return;
  for (const auto& [file, text] : texts) favour_patterns(selection, file);
  favour_settings(selection, texts, names);
}

}  // namespace gradiff
