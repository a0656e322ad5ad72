#include "triage/identify/known_causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "program/target/expectation.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/assets.h"
#include "triage/identify/frozen_key.h"
#include "triage/identify/signature.h"

namespace gradiff {
namespace {

using nlohmann::json;

// Code in triage/confirm/ detects these causes by rerunning the program, so their entries in
// known_causes.json need no `recognise` pattern.
constexpr std::array kCausesWithoutPattern{kAssumptionCause, kEagerBatchNormCause,
                                           kEagerAttentionCause, kEagerNanGradientCause,
                                           kEagerAutocastCacheCause};

// Throws InputError if an object in a known-cause file has a field that is not in `known`. Ignoring
// a misspelt field would make the cause match more divergences than intended, and hide new
// findings.
void require_fields(const json& object, const std::vector<std::string>& known,
                    const std::string& where) {
  if (!object.is_object()) throw InputError(where + ": expected an object");
  for (const auto& [field, value] : object.items()) {
    if (contains(known, field)) continue;
    throw InputError(fmt::format("{}: there is no field '{}'{}", where, printable(field),
                                 suggestion(field, known)));
  }
}

// Reads a field that may hold either one string or a list of strings.
std::vector<std::string> texts(const json& object, const char* field) {
  const json value = object.value(field, json::array());
  return value.is_array() ? value.get<std::vector<std::string>>()
                          : std::vector{value.get<std::string>()};
}

std::vector<std::string> symptoms_in(const json& pattern, const std::string& where) {
  const std::vector<std::string> known = symptom_names();
  std::vector<std::string> names = texts(pattern, "symptom");
  for (const std::string& name : names) {
    if (contains(known, name)) continue;
    throw InputError(fmt::format("{}: there is no symptom '{}'{}", where, printable(name),
                                 suggestion(name, known)));
  }
  return names;
}

// Whether a known cause's `message` pattern occurs in the verdict's reason or in the symptom's
// `frozen_key` text. The key is searched too because users' existing files match its words, such as
// "wrong gradient".
bool matches_message(const Judgement& judgement, const std::string& message) {
  const std::string text =
      judgement.reason + "\n" + frozen_key(judgement.divergence.value().symptom);
  return text.find(message) != std::string::npos;
}

std::vector<int> version(const json& object, const char* field, const std::string& where) {
  if (!object.contains(field)) return {};
  std::vector<int> release = release_of(object[field].get<std::string>());
  if (release.empty())
    throw InputError(fmt::format("{}: expected {} to be a version such as \"2.10\"", where, field));
  return release;
}

// Whether a known cause's workaround removed the divergence `before`, although the program now
// shows `after`. That is so if `after` has another symptom of the same kind, or has another symptom
// where `before` was an exception, which can hide anything. Any other new divergence is blamed on
// the workaround.
bool is_a_further_failure(const Divergence& after, const Divergence& before) {
  return after.symptom != before.symptom &&
         (after.kind == before.kind || before.kind == DivergenceKind::kException);
}

}  // namespace

Program Cure::applied_to(Program program) const {
  for_each_statement(program, [&](Statement& statement) {
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const Param& param = statement.op->params[i];
      if (param.default_value && contains(dropped_options, param.name))
        statement.args[i] = *param.default_value;
    }
  });
  return program;
}

KnownCauses::KnownCauses() { add(asset("known_causes.json"), "known_causes.json"); }

void KnownCauses::add_file(const Path& file) {
  constexpr size_t kMostBytes = 1U << 20U;
  add(read_file(file, kMostBytes), file.string());
}

void KnownCauses::add(std::string_view text, const std::string& source) {
  std::string where = source;
  try {
    const json file = json::parse(text, nullptr, true, true);
    require_fields(file, {"format", "causes"}, where);
    if (file.at("format") != 1) throw InputError(source + ": expected format 1");
    for (const json& item : file.at("causes")) {
      require_fields(
          item, {"name", "description", "link", "status", "remedy", "since", "before", "recognise"},
          source);
      where = fmt::format("{}: {}", source, printable(item.at("name").get<std::string>()));
      const json pattern = item.value("recognise", json::object());
      require_fields(pattern, {"kind", "symptom", "message", "uses", "cured_by", "cured_without"},
                     where);
      Entry entry{{item.at("name"), item.value("description", ""), item.value("link", ""),
                   item.value("status", "open bug"), item.value("remedy", "")},
                  version(item, "since", where),
                  version(item, "before", where),
                  texts(pattern, "kind"),
                  symptoms_in(pattern, where),
                  texts(pattern, "message"),
                  texts(pattern, "uses")};
      for (const std::string& setting : texts(pattern, "cured_by"))
        entry.cure.settings.push_back(read_setting(setting, where));
      entry.cure.dropped_options = texts(pattern, "cured_without");
      append(entry.uses, entry.cure.dropped_options);
      if (entry.cause.status != "documented" && entry.cause.status != "open bug") {
        throw InputError(where + R"(: expected the status "documented" or "open bug")");
      }
      if (!entry.has_pattern() && !contains(kCausesWithoutPattern, entry.cause.name)) {
        throw InputError(where +
                         ": expected recognise to have a kind, a symptom, a message or uses");
      }
      std::erase_if(entries_,
                    [&](const Entry& each) { return each.cause.name == entry.cause.name; });
      entries_.push_back(std::move(entry));
    }
  } catch (const json::exception& error) {
    throw InputError(fmt::format("{}: {}", where, printable(error.what())));
  }
}

bool KnownCauses::Entry::fits(const Judgement& judgement, const std::vector<std::string>& used,
                              const std::string& version) const {
  const Divergence& divergence = judgement.divergence.value();
  const std::vector<int> release = release_of(version);
  const auto is_said = [&](const std::string& message) {
    return matches_message(judgement, message);
  };
  const auto is_used = [&](const std::string& name) { return contains(used, name); };
  return has_pattern() && release >= since && (before.empty() || release < before) &&
         (kinds.empty() || contains(kinds, name_of(divergence.kind)) ||
          contains(kinds, finding_kind(divergence))) &&
         (symptoms.empty() || contains(symptoms, name_of(divergence.symptom))) &&
         (messages.empty() || std::ranges::any_of(messages, is_said)) &&
         std::ranges::all_of(uses, is_used);
}

std::optional<Cause> KnownCauses::recognise(const Judgement& judgement,
                                            const std::vector<std::string>& uses,
                                            const std::string& torch_version,
                                            const Experiment& experiment) const {
  for (const Entry& entry : entries_) {
    if (!entry.fits(judgement, uses, torch_version)) continue;
    Cause cause = entry.cause;
    if (entry.cure.empty()) return cause;
    const Judgement after = experiment(entry.cure);
    if (after.diverges() ? !is_a_further_failure(*after.divergence, *judgement.divergence)
                         : !after.agrees())
      continue;
    const auto statement = [](const Setting& each) { return each.name + " = " + each.value; };
    std::vector<std::string> steps;
    if (!entry.cure.settings.empty())
      steps.push_back("set " + join(map_to_vector(entry.cure.settings, statement), " and "));
    for (const std::string& option : entry.cure.dropped_options)
      steps.push_back("drop the option " + option);
    if (cause.remedy.empty() || !entry.cure.settings.empty()) cause.remedy = join(steps, ", and ");
    cause.remedy_was_tried = true;
    return cause;
  }
  return std::nullopt;
}

const Cause& KnownCauses::shipped(std::string_view name) const {
  return std::ranges::find(entries_, name, [](const Entry& each) { return each.cause.name; })
      ->cause;
}

Cause KnownCauses::unused_outputs() const {
  Cause cause = shipped(kZerosCause);
  cause.remedy = "do not return the outputs that get no gradient, or detach them";
  return cause;
}

Cause KnownCauses::tried(std::string_view name) const {
  Cause cause = shipped(name);
  cause.remedy_was_tried = true;
  return cause;
}

Cause KnownCauses::false_assumption(const std::optional<std::string>& python_value) const {
  Cause cause = shipped(kAssumptionCause);
  cause.remedy = fmt::format("{}set torch._functorch.config.backward_pass_autocast = {}",
                             python_value ? "" : "run every backward outside autocast, and ",
                             python_value.value_or("\"off\""));
  cause.remedy_was_tried = true;
  return cause;
}

}  // namespace gradiff
