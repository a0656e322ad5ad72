#include "triage/identify/known_causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "program/text/text.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/identify/cause_files.h"

namespace gradiff {
namespace {

// Code in triage/confirm/ detects these causes by rerunning the program, so they need no pattern.
constexpr std::array kCausesWithoutPattern{kAssumptionCause, kEagerBatchNormCause,
                                           kEagerAttentionCause, kEagerNanGradientCause,
                                           kEagerAutocastCacheCause};
// The priority of the causes in a user's JSON file. A new entry of the catalogue must come after
// them, or it could take divergences that users' files have always named.
constexpr int kPriorityOfJson = 1000;

}  // namespace

KnownCauses::KnownCauses() {
  std::vector<KnownCause> further;
  for (const EmbeddedFile& file : catalogue_files()) {
    const std::string source(file.name);
    CatalogueEntry entry = read_catalogue_entry(file.content, source);
    entry.is_further_repro ? further.push_back(std::move(entry.known))
                           : add(std::move(entry.known), source);
  }
  for (const KnownCause& each : further) add_further_repro(each, each.repros[0].file);
}

void KnownCauses::add_file(const Path& file) {
  const std::string text = read_file(file, limits::kFileBytes);
  if (file.extension() == ".prog") {
    load_program(file);
    CatalogueEntry entry = read_catalogue_entry(text, file);
    return entry.is_further_repro ? add_further_repro(entry.known, file)
                                  : add(std::move(entry.known), file);
  }
  for (KnownCause& known : read_json_causes(text, file)) {
    known.priority = kPriorityOfJson;
    add(std::move(known), file);
  }
}

void KnownCauses::add(KnownCause known, const std::string& source) {
  const std::string& name = known.cause.name;
  if (known.pattern.empty() && !contains(kCausesWithoutPattern, name)) {
    throw InputError(fmt::format("{}: {}: expected {}a kind, a symptom, a message or uses", source,
                                 printable(name),
                                 known.repros.empty() ? "recognise to have " : ""));
  }
  std::erase_if(causes_, [&](const KnownCause& each) { return each.cause.name == name; });
  const auto order = [](const KnownCause& each) {
    return each.priority.value_or(std::numeric_limits<int>::max());
  };
  const auto place = std::ranges::upper_bound(causes_, order(known), {}, order);
  causes_.insert(place, std::move(known));
}

void KnownCauses::add_further_repro(const KnownCause& further, const std::string& source) {
  const auto known = std::ranges::find(causes_, further.cause.name,
                                       [](const KnownCause& each) { return each.cause.name; });
  if (known == causes_.end() || known->repros.empty()) {
    throw InputError(fmt::format("{}: no catalogue entry before this one is named '{}'", source,
                                 printable(further.cause.name)));
  }
  if (known->priority && !further.pattern.empty()) {
    throw InputError(fmt::format("{}: '{}' has a priority, so it can have only one pattern", source,
                                 printable(further.cause.name)));
  }
  append(known->repros, further.repros);
  if (!further.pattern.empty()) known->other_forms.push_back({further.pattern, further.cure});
}

void KnownCauses::remove(const std::string& name) {
  causes_.erase(causes_.begin() + (&named(name) - causes_.data()));
}

const KnownCause* KnownCauses::find(std::string_view name) const {
  const auto found = std::ranges::find_if(
      causes_, [&](const KnownCause& each) { return each.cause.name == name; });
  return found == causes_.end() ? nullptr : &*found;
}

const KnownCause& KnownCauses::named(const std::string& name) const {
  if (const KnownCause* found = find(name)) return *found;
  const auto names = map_to_vector(causes_, [](const KnownCause& each) { return each.cause.name; });
  throw InputError(fmt::format("there is no known cause '{}'{}\n'gradiff known' lists them.",
                               printable(name), suggestion(name, names)));
}

std::optional<Cause> KnownCauses::recognise(const Judgement& judgement,
                                            const std::vector<std::string>& uses,
                                            const std::string& torch_version,
                                            const Experiment& experiment,
                                            const StillThere& is_still_there) const {
  for (const KnownCause& known : causes_) {
    if (known.priority && known.applies_to(torch_version) && known.pattern.fits(judgement, uses) &&
        (known.cure.empty() || KnownCause::is_cured(judgement, experiment(known.cure))) &&
        (!is_still_there || is_still_there(known)))
      return known.with_tried_cure();
  }
  return std::nullopt;
}

std::optional<Cause> KnownCauses::tried(std::string_view name) const {
  const KnownCause* known = find(name);
  if (known == nullptr) return std::nullopt;
  Cause cause = known->cause;
  cause.remedy_was_tried = true;
  return cause;
}

std::optional<Cause> KnownCauses::unused_outputs() const {
  const KnownCause* known = find(kZerosCause);
  if (known == nullptr) return std::nullopt;
  Cause cause = known->cause;
  cause.remedy = "do not return the outputs that get no gradient, or detach them";
  return cause;
}

std::optional<Cause> KnownCauses::false_assumption(
    const std::optional<std::string>& python_value) const {
  std::optional<Cause> cause = tried(kAssumptionCause);
  if (!cause) return std::nullopt;
  cause->remedy = fmt::format("{}set torch._functorch.config.backward_pass_autocast = {}",
                              python_value ? "" : "run every backward outside autocast, and ",
                              python_value.value_or("\"off\""));
  return cause;
}

}  // namespace gradiff
