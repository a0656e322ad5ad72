#pragma once

// Decides which backend a job's next program runs on, and whether that program is freshly
// generated, batched or mutated.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fuzz/plan.h"
#include "fuzz/search/strategy.h"
#include "fuzz/search/time_budget.h"
#include "support/rng.h"

namespace gradiff {

// One way to test a target that the user asked for: either with full runs, or with the cheaper
// passes-only runs.
struct Route {
  Target target;
  // The target that programs really run on: `target` itself, or its cheaper passes-only form.
  Target runs_on;

  bool is_passes_only() const { return runs_on != target; }
};

// Chooses where each program runs (its `Route`) and how it is made (its `Strategy`). With a time
// limit, the choices that have lately found the most coverage and divergences get more time.
// Without one, timings are ignored, so that a seed always gives the same programs.
class Scheduler {
 public:
  explicit Scheduler(const Plan& plan);

  const std::vector<Route>& routes() const { return routes_; }

  // Chooses where the next program runs, as an index into `routes()`. A campaign without a time
  // limit takes the routes in turn, by `programs_run`, the number of programs that the job has run.
  size_t next_route(uint64_t programs_run) const;
  // Chooses like `next_route`, but if the choice is a passes-only run, returns the index for a full
  // run on the same backend.
  size_t next_full_route(uint64_t programs_run) const;
  Strategy next_strategy(Rng& rng) const;

  // Records what one program cost, and the reward for the coverage and divergences that it found.
  void record(size_t route, Strategy strategy, double seconds, double reward);

 private:
  bool is_timed_;
  bool is_guided_;
  // Each target has an entry for full runs. If it also has an entry for passes-only runs, that
  // entry comes directly afterwards, which `next_full_route` relies on.
  std::vector<Route> routes_;
  TimeBudget route_budget_;
  TimeBudget strategy_budget_{kStrategyCount};
};

}  // namespace gradiff
