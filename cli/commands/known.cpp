// `gradiff known` lists the catalogue of known causes, or shows one entry.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/shared_options.h"
#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/identify/cause_files.h"
#include "triage/report/wording.h"

namespace gradiff {
namespace {

std::string stage_of_entry(const KnownCause& known) {
  const Backend& backend = backend_named(known.backend);
  return std::string(backend.is_native ? "eager PyTorch" : backend.short_stage);
}

nlohmann::json entry_as_json(const KnownCause& known) {
  const Cause& cause = known.cause;
  return {{"name", cause.name},
          {"title", cause.title},
          {"description", cause.description},
          {"effect", known.effect},
          {"backend", known.backend},
          {"stage", stage_of_entry(known)},
          {"blame", known.cure.skipped_parts},
          {"status", cause.status},
          {"link", cause.link},
          {"related", cause.related},
          {"seen_in", cause.seen_in},
          {"remedy", cause.remedy},
          {"repros", map_to_vector(known.repros, [](const Repro& each) { return each.file; })}};
}

void list_entries(Output& output, const std::vector<KnownCause>& entries) {
  std::string effect = "none yet";
  for (const KnownCause& known : entries) {
    if (std::exchange(effect, known.effect) != known.effect)
      output.say(effect.empty() ? "From your JSON files:" : fmt::format("Effect: {}", effect));
    const Cause& cause = known.cause;
    output.say(printable(fmt::format(
        "  {:<40} {}", cause.name,
        cause.title.empty() ? cause.description
                            : fmt::format("{} ({})", cause.title, stage_of_entry(known)))));
  }
  output.say(fmt::format("{}. 'gradiff known NAME' shows one, with its repro.",
                         counted(entries.size(), "known cause")));
}

void show_entry(Output& output, const KnownCause& known) {
  const Cause& cause = known.cause;
  output.say(printable(cause.title.empty() ? cause.name : cause.title));
  output.say_paragraphs({cause_in_words(cause)});
  if (!cause.remedy.empty()) output.say_paragraphs({"Remedy: " + cause.remedy});
  for (const Repro& repro : known.repros)
    output.say(fmt::format("\n# {}\n{}", printable(repro.file), print(parse(repro.text))));
}

}  // namespace

int known_command(Options& options) {
  add_known_option(options);
  options.parse("", 1);
  Output output(options);
  const KnownCauses known = read_known_causes(options);
  std::vector<KnownCause> entries = known.all();
  if (options.operands().empty()) {
    const std::vector<std::string> effects = effect_names();
    std::ranges::sort(entries, {}, [&](const KnownCause& each) {
      return std::pair(std::ranges::find(effects, each.effect), each.cause.name);
    });
    list_entries(output, entries);
  } else {
    entries = {known.named(options.operands()[0])};
    show_entry(output, entries[0]);
  }
  if (output.json) print_json({{"causes", map_to_vector(entries, entry_as_json)}});
  return kNothingToActOn;
}

}  // namespace gradiff
