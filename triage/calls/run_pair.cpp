#include "triage/calls/run_pair.h"

#include <algorithm>

#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

constexpr int kQuickRuns = 3;
constexpr int kLightRuns = 9;

RunPlan plan_for(RunPair::Scope scope) {
  using enum RunPair::Scope;
  if (scope == kOneOp)
    return {.rounds = {kQuickRuns}, .enough_when_clear = kQuickRuns, .is_strict_in_bulk = true};
  return {
      .rounds = {2, kQuickRuns},
      .enough_when_clear = scope == kInsideWrongPiece ? kLightRuns : RunPlan::kEnoughForBranches};
}

}  // namespace

RunPair::RunPair(Replayer& replayer, SubjectId subject, Scope scope)
    : trial_(replayer.trial(subject, kLightRuns)),
      eager_(trial_->run(Side::kEager)),
      compiled_(trial_->run(Side::kCompiled)),
      comparison_(eager_, compiled_, plan_for(scope)) {}

Judgement RunPair::judge_quickly() { return judge(*trial_, comparison_); }

Judgement RunPair::judge_fully() {
  if (!std::exchange(has_all_rounds_, true)) {
    // With a large tensor, the oracle already allows for what more runs would add to an envelope.
    const bool is_large = std::ranges::any_of(
        comparison_.differences(),
        [](const Difference& each) { return each.compiled->sampling != nullptr; });
    comparison_.extend_plan(is_large ? std::vector{kLightRuns, RunPlan::kEnoughForBranches}
                                     : RunPlan().rounds);
  }
  return judge(*trial_, comparison_);
}

bool RunPair::differs() const {
  const std::optional<Judgement> otherwise = comparison_.judgement_without_values();
  return !comparison_.differences().empty() || (otherwise && otherwise->diverges());
}

bool may_be_one_bug(const Divergence& whole, const Divergence& part) {
  return whole.kind == part.kind || (is_numeric(whole.kind) && is_numeric(part.kind));
}

}  // namespace gradiff
