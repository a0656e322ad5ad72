#pragma once

// A multi-armed bandit that divides a job's time among alternatives, such as backends.

#include <cstddef>
#include <vector>

namespace gradiff {

// Divides a job's time among alternatives, such as backends. Half of the time is shared equally, so
// that none starves. The other half follows each one's recent reward (new coverage and divergences)
// per second.
class TimeBudget {
 public:
  explicit TimeBudget(size_t count) : alternatives_(count) {}

  // Returns the index of the alternative, such as a backend, to use next: the one that has had the
  // least time relative to the share that it is due.
  size_t next() const;
  void record(size_t alternative, double seconds, double reward);

 private:
  struct Alternative {
    double seconds = 0;
    double reward = 0;
  };

  // The time spent on each alternative, such as a backend, and the reward that it has earned. Both
  // decay at the same rate as the job runs, so that recent results count most.
  std::vector<Alternative> alternatives_;
};

}  // namespace gradiff
