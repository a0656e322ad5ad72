#include "fuzz/search/scheduler.h"

#include <cmath>

#include "support/containers.h"

namespace gradiff {
namespace {

std::vector<double> target_shares(const Plan& plan) {
  return map_to_vector(plan.targets, [&](const Target& target) {
    // A backend that the user names beside `all` has no share of its own, and gets a tenth.
    const double share = target.backend_record().share_of_all;
    return !plan.is_for_all_backends ? 1 : share > 0 ? share : 0.1;
  });
}

// Returns the shares of fresh, batched and mutated programs, in the order of `Strategy`.
std::vector<double> strategy_shares(const Plan& plan, const Target& target) {
  // A mutant keeps most of its parent's ops and all of its settings, so it seldom repays one of
  // Inductor's slow compiles.
  const double usually_mutated = target.is_inductor() ? 0.4 : 1.5;
  // An `--unguided` campaign never mutates. One with `--focus` mutates more, since programs that
  // reach the focus are hard to find afresh.
  const double mutated = !plan.is_guided ? 0 : plan.focus.empty() ? usually_mutated : 4;
  // Batched programs test Inductor's kernels for the least time per op.
  return {target.is_inductor() ? 3.0 : 2.0, target.is_inductor() ? 4.0 : 1.0, mutated};
}

}  // namespace

Scheduler::Scheduler(const Plan& plan)
    : is_timed_(plan.seconds.has_value()),
      is_guided_(plan.is_guided),
      target_budget_(target_shares(plan)) {
  for (const Target& target : plan.targets)
    strategy_budgets_.emplace_back(strategy_shares_.emplace_back(strategy_shares(plan, target)));
}

Strategy Scheduler::next_strategy(size_t target, Rng& rng) const {
  return static_cast<Strategy>(is_timed_ && is_guided_ ? strategy_budgets_[target].next()
                                                       : rng.weighted(strategy_shares_[target]));
}

void Scheduler::record(size_t target, Strategy strategy, double seconds, double reward) {
  // Without a time limit, all programs count as alike, so that shares are shares of the programs.
  if (!is_timed_) return target_budget_.record(target, 1, 0);
  // A campaign's first programs earn a huge reward for reaching thousands of compiler lines that
  // any program would reach. The square root stops that burst from deciding how time is divided.
  const double damped = is_guided_ ? std::sqrt(reward) : 0;
  target_budget_.record(target, seconds, damped);
  strategy_budgets_[target].record(static_cast<size_t>(strategy), seconds, damped);
}

}  // namespace gradiff
