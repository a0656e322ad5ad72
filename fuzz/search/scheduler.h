#pragma once

// Decides which backend a job's next program runs on, and whether that program is freshly
// generated, batched or mutated.

#include <cstddef>
#include <vector>

#include "fuzz/plan.h"
#include "fuzz/search/strategy.h"
#include "fuzz/search/time_budget.h"
#include "support/rng.h"

namespace gradiff {

// Chooses where each program runs and how it is made (its `Strategy`). With a time limit, the
// choices that have lately found the most coverage and divergences get more time. Without one,
// timings are ignored, so that a seed always gives the same programs.
class Scheduler {
 public:
  explicit Scheduler(const Plan& plan);

  // Chooses where the next program runs, as an index into the plan's targets.
  size_t next_target() const { return target_budget_.next(); }
  Strategy next_strategy(size_t target, Rng& rng) const;

  // Records what one program cost, and the reward for the coverage and divergences that it found.
  void record(size_t target, Strategy strategy, double seconds, double reward);

 private:
  bool is_timed_;
  bool is_guided_;
  TimeBudget target_budget_;
  // For each target, how often each strategy is used, and the budget that adapts those shares.
  std::vector<std::vector<double>> strategy_shares_;
  std::vector<TimeBudget> strategy_budgets_;
};

}  // namespace gradiff
