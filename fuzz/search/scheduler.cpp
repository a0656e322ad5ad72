#include "fuzz/search/scheduler.h"

#include <cmath>
#include <optional>

namespace gradiff {
namespace {

std::vector<Route> routes_for(const Plan& plan) {
  // `--unguided` and `--record` turn passes-only runs off. Programs saved by `--record` must run in
  // plain Python, and a passes-only run works only inside gradiff's worker.
  const bool allows_passes_only = plan.is_guided && plan.record.empty();
  std::vector<Route> routes;
  for (const Target& target : plan.targets) {
    routes.push_back({target, target});
    const std::optional<Target> passes_only = passes_only_target(target);
    if (allows_passes_only && passes_only) routes.push_back({target, *passes_only});
  }
  return routes;
}

}  // namespace

Scheduler::Scheduler(const Plan& plan)
    : is_timed_(plan.seconds.has_value()),
      is_guided_(plan.is_guided),
      routes_(routes_for(plan)),
      route_budget_(routes_.size()) {}

size_t Scheduler::next_route(uint64_t programs_run) const {
  return is_timed_ ? route_budget_.next() : programs_run % routes_.size();
}

size_t Scheduler::next_full_route(uint64_t programs_run) const {
  const size_t route = next_route(programs_run);
  return routes_[route].is_passes_only() ? route - 1 : route;
}

Strategy Scheduler::next_strategy(Rng& rng) const {
  if (is_timed_ && is_guided_) return static_cast<Strategy>(strategy_budget_.next());
  // The weights are for fresh, batched and mutated programs, in the order of `Strategy`. An
  // `--unguided` campaign never mutates.
  return static_cast<Strategy>(rng.weighted({2, 1, is_guided_ ? 1.5 : 0}));
}

void Scheduler::record(size_t route, Strategy strategy, double seconds, double reward) {
  // A campaign's first programs earn a huge reward for reaching thousands of compiler lines that
  // any program would reach. The square root stops that burst from deciding how time is divided.
  const double damped = std::sqrt(reward);
  route_budget_.record(route, seconds, damped);
  strategy_budget_.record(static_cast<size_t>(strategy), seconds, damped);
}

}  // namespace gradiff
