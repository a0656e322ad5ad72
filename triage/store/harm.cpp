#include "triage/store/harm.h"

#include <algorithm>
#include <array>

#include "triage/identify/signature.h"

namespace gradiff {
namespace {

constexpr auto kHarmNames =
    std::to_array<std::string_view>({"wrong_number", "wrong_number_with_settings", "wrong_property",
                                     "missing_error", "failure", "corner_case", "documented"});

}  // namespace

std::string_view name_of(Harm harm) { return kHarmNames.at(static_cast<size_t>(harm)); }

std::optional<Harm> find_harm(std::string_view name) {
  const auto* found = std::ranges::find(kHarmNames, name);
  if (found == kHarmNames.end()) return std::nullopt;
  return static_cast<Harm>(found - kHarmNames.begin());
}

Harm harm_of_kind(std::string_view kind) {
  using enum DivergenceKind;
  if (kind == name_of(kValue) || kind == name_of(kGradient)) return Harm::kWrongNumber;
  if (kind == name_of(kStructure) || kind == name_of(kState)) return Harm::kWrongProperty;
  return kind == kMissingError ? Harm::kMissingError : Harm::kFailure;
}

}  // namespace gradiff
