#include "fuzz/search/strategy.h"

#include <utility>

#include "fuzz/search/proposer.h"
#include "program/text/text.h"

namespace gradiff {
namespace {

// The probability that a job, before it generates an ordinary program, looks for one whose
// gradients change under a false autocast assumption. If it finds one, it runs that one instead.
constexpr double kShareSensitive = 0.2;

}  // namespace

Proposal propose(const Proposer& proposer, Strategy wanted, std::string_view parent,
                 std::string_view donor, Rng& rng) {
  if (const std::optional<Program> first =
          wanted == Strategy::kMutation ? parse_fuzzer_input(parent) : std::nullopt) {
    const std::optional<Program> second = parse_fuzzer_input(donor);
    return {proposer.variant(*first, second ? &*second : nullptr, rng), Strategy::kMutation};
  }
  std::optional<Program> sensitive =
      rng.chance(kShareSensitive) ? proposer.sensitive(rng) : std::nullopt;
  if (sensitive) return {{*std::move(sensitive), {}}, Strategy::kFresh};
  if (wanted == Strategy::kBatched) return {proposer.batched(rng), Strategy::kBatched};
  return {proposer.fresh(rng), Strategy::kFresh};
}

std::optional<Program> parse_fuzzer_input(std::string_view text) {
  return text.starts_with("gradiff") ? std::optional(parse(text)) : std::nullopt;
}

}  // namespace gradiff
