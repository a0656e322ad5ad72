#pragma once

// Decides which backend a job's next program runs on, and which strategy makes that program.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fuzz/plan.h"
#include "fuzz/search/strategy.h"
#include "fuzz/search/time_budget.h"
#include "support/rng.h"

namespace gradiff {

// One way to test a target that the user asked for.
struct Route {
  Target target;
  // The target that programs really run on: `target` itself, or its cheaper passes-only form.
  Target runs_on;

  bool is_passes_only() const { return runs_on != target; }
};

// A campaign with a time limit gives more time to the routes and strategies that have lately found
// most. A campaign without one ignores all timings, so that a seed always gives the same programs.
class Scheduler {
 public:
  explicit Scheduler(const Plan& plan);

  const std::vector<Route>& routes() const { return routes_; }

  // Returns an index into `routes()`. `programs_run` is the job's count of programs so far.
  size_t next_route(uint64_t programs_run) const;
  // As `next_route`, but gives the real backend in place of a passes-only run.
  size_t next_full_route(uint64_t programs_run) const;
  Strategy next_strategy(Rng& rng) const;

  // Records what one program cost, and the reward for the coverage and divergences that it found.
  void record(size_t route, Strategy strategy, double seconds, double reward);

 private:
  bool is_timed_;
  bool is_guided_;
  // A passes-only route comes directly after the full route to the same target.
  std::vector<Route> routes_;
  TimeBudget route_budget_;
  TimeBudget strategy_budget_{kStrategyCount};
};

}  // namespace gradiff
