#include "triage/identify/cause_files.h"

#include <fmt/core.h>

#include <boost/algorithm/string/trim.hpp>
#include <map>
#include <nlohmann/json.hpp>

#include "program/target/backend.h"
#include "program/target/expectation.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/text.h"
#include "triage/identify/compiler_parts.h"

namespace gradiff {
namespace {

using nlohmann::json;
using Words = std::vector<std::string>;

struct Effect {
  std::string name;
  // The kinds of divergence that an entry with this effect matches, unless it lists others.
  Words kinds;
};

const std::vector<Effect>& effects() {
  static const std::vector<Effect> all{{"wrong gradient", {"gradient"}},
                                       {"wrong value", {"value", "gradient"}},
                                       {"wrong property", {"structure", "state"}},
                                       {"missing error", {"missing_error"}},
                                       {"exception", {"exception", "crash", "hang"}}};
  return all;
}

// Ignoring a misspelt word would make a cause match more divergences than intended, and so hide new
// findings.
void require_among(const std::string& word, const Words& known, std::string_view noun,
                   const std::string& where) {
  if (contains(known, word)) return;
  throw InputError(fmt::format("{}: there is no {} '{}'{}", where, noun, printable(word),
                               suggestion(word, known)));
}

void require_fields(const json& object, const Words& known, const std::string& where) {
  if (!object.is_object()) throw InputError(where + ": expected an object");
  for (const auto& [field, value] : object.items()) require_among(field, known, "field", where);
}

// Reads a field that may hold either one string or a list of strings.
std::vector<std::string> texts(const json& object, const char* field) {
  const json value = object.value(field, json::array());
  return value.is_array() ? value.get<std::vector<std::string>>()
                          : std::vector{value.get<std::string>()};
}

std::vector<int> version(const json& object, const char* field, const std::string& where) {
  if (!object.contains(field)) return {};
  std::vector<int> release = release_of(object[field].get<std::string>());
  if (release.empty())
    throw InputError(fmt::format("{}: expected {} to be a version such as \"2.10\"", where, field));
  return release;
}

// Reads the fields that both kinds of file have. `item` describes the cause, and `pattern` says how
// to recognise it.
KnownCause read_known_cause(const json& item, const json& pattern, const std::string& where) {
  // The members are set one by one, because GCC 12 destroys the finished parts of a nested
  // initializer twice if a later part throws.
  KnownCause known;
  known.cause = {item.at("name"), item.value("description", ""), item.value("link", ""),
                 item.value("status", "open bug"), item.value("remedy", "")};
  known.pattern = {texts(pattern, "kind"), texts(pattern, "symptom"), texts(pattern, "message"),
                   texts(pattern, "uses")};
  known.cure.dropped_options = texts(pattern, "cured_without");
  known.since = version(item, "since", where);
  known.before = version(item, "before", where);
  for (const std::string& symptom : known.pattern.symptoms)
    require_among(symptom, symptom_names(), "symptom", where);
  for (const std::string& setting : texts(pattern, "cured_by"))
    known.cure.settings.push_back(read_setting(setting, where));
  append(known.pattern.uses, known.cure.dropped_options);
  if (known.cause.status != "documented" && known.cause.status != "open bug")
    throw InputError(where + R"(: expected the status "documented" or "open bug")");
  return known;
}

// Splits a file's opening comment into paragraphs, each a list of lines.
std::vector<Words> opening_paragraphs(std::string_view text) {
  std::vector<Words> paragraphs{{}};
  for (std::string line : split(decode_text(text), '\n')) {
    boost::trim(line);
    if (line.empty()) continue;
    if (!line.starts_with('#')) break;
    line = boost::trim_copy(line.substr(1));
    line.empty() ? void(paragraphs.emplace_back()) : paragraphs.back().push_back(line);
  }
  return filter(paragraphs, [](const Words& lines) { return !lines.empty(); });
}

// Turns lines such as "uses: a, b" into the JSON that `read_known_cause` takes.
json read_fields(const Words& lines, const std::string& source) {
  const Words single{"name", "same_as", "effect",   "backend", "status",
                     "link", "remedy",  "priority", "since",   "before"};
  const Words with_commas{"kind", "symptom", "uses", "cured_without", "seen_in"};
  const Words repeated{"message", "cured_by", "blame", "related"};
  Words all = single;
  append(all, with_commas);
  append(all, repeated);
  json fields = json::object();
  for (const std::string& line : lines) {
    const size_t colon = line.find(':');
    const std::string value =
        colon == std::string::npos ? "" : boost::trim_copy(line.substr(colon + 1));
    if (value.empty()) {
      throw InputError(fmt::format(
          "{}: expected the opening comment to end in lines such as 'uses: unfold', not '{}'",
          source, printable(line)));
    }
    const std::string field = boost::trim_copy(line.substr(0, colon));
    require_among(field, all, "field", source);
    if (contains(single, field)) {
      if (fields.contains(field))
        throw InputError(fmt::format("{}: expected only one {}", source, field));
      fields[field] = value;
      continue;
    }
    for (const std::string& item : contains(repeated, field) ? Words{value} : split(value, ','))
      fields[field].push_back(boost::trim_copy(item));
  }
  return fields;
}

}  // namespace

std::vector<KnownCause> read_json_causes(std::string_view text, const std::string& source) {
  std::string where = source;
  try {
    const json file = json::parse(text, nullptr, true, true);
    require_fields(file, {"format", "causes"}, where);
    if (file.at("format") != 1) throw InputError(source + ": expected format 1");
    std::vector<KnownCause> causes;
    for (const json& item : file.at("causes")) {
      require_fields(
          item, {"name", "description", "link", "status", "remedy", "since", "before", "recognise"},
          source);
      where = fmt::format("{}: {}", source, printable(item.at("name").get<std::string>()));
      const json pattern = item.value("recognise", json::object());
      require_fields(pattern, {"kind", "symptom", "message", "uses", "cured_by", "cured_without"},
                     where);
      causes.push_back(read_known_cause(item, pattern, where));
    }
    return causes;
  } catch (const json::exception& error) {
    throw InputError(fmt::format("{}: {}", where, printable(error.what())));
  }
}

CatalogueEntry read_catalogue_entry(std::string_view text, const std::string& source) {
  const std::vector<Words> paragraphs = opening_paragraphs(text);
  if (paragraphs.size() < 2) {
    throw InputError(source +
                     ": expected an opening comment with a title, a line with only '#', "
                     "and then fields such as 'effect: wrong value'");
  }
  json fields = read_fields(paragraphs.back(), source);
  const bool is_further_repro = fields.contains("same_as");
  if (is_further_repro) fields["name"] = fields["same_as"];
  // Every finding's program has this name, so such entries would replace one another.
  if (!fields.contains("name") && Path(source).stem() == "case")
    throw InputError(source + ": expected the field name, or a file name that describes the bug");
  fields.emplace("name", replace_all(Path(source).stem(), "_", "-"));
  KnownCause known = read_known_cause(fields, fields, source);
  known.cause.title = join(paragraphs[0], " ");
  Words description;
  for (size_t i = 1; i + 1 < paragraphs.size(); ++i) append(description, paragraphs[i]);
  known.cause.description = join(description, " ");
  known.cause.related = texts(fields, "related");
  known.cause.seen_in = texts(fields, "seen_in");
  known.cure.skipped_parts = texts(fields, "blame");
  known.repros = {{Path(source).filename(), std::string(text)}};
  if (is_further_repro) {
    for (const char* field : {"since", "before", "priority"}) {
      if (fields.contains(field))
        throw InputError(
            fmt::format("{}: {} belongs in the entry that same_as names", source, field));
    }
    if (known.pattern.empty() && known.cure.empty()) return {std::move(known), true};
    if (known.pattern.empty())
      throw InputError(source + ": a cure needs a kind, a symptom, a message or uses beside it");
  }
  for (const char* field : {"effect", "backend"}) {
    if (!fields.contains(field)) throw InputError(source + ": expected the field " + field);
  }
  known.effect = fields["effect"];
  require_among(known.effect, effect_names(), "effect", source);
  known.backend = fields["backend"];
  if (backend_named(known.backend).name.empty())
    throw InputError(fmt::format("{}: '{}' is not one of gradiff's own backends", source,
                                 printable(known.backend)));
  if (fields.contains("priority")) {
    known.priority = read_whole<int>(fields["priority"].get<std::string>());
    if (!known.priority) throw InputError(source + ": expected priority to be a whole number");
  }
  if (!known.pattern.empty() && known.pattern.kinds.empty()) {
    known.pattern.kinds = std::ranges::find(effects(), known.effect, &Effect::name)->kinds;
    // A fault that was met in a gradient can show in a value too, and a cure tells whether it has.
    if (known.effect == "wrong gradient" && !known.cure.empty())
      known.pattern.kinds.emplace_back("value");
  }
  Words all_kinds;
  for (const Effect& effect : effects()) append(all_kinds, effect.kinds);
  for (const std::string& kind : known.pattern.kinds)
    require_among(kind, all_kinds, "kind", source);
  for (const std::string& part : known.cure.skipped_parts) require_part(part, source);
  return {std::move(known), is_further_repro};
}

std::vector<std::string> effect_names() {
  return map_to_vector(effects(), [](const Effect& effect) { return effect.name; });
}

}  // namespace gradiff
