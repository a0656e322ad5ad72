#pragma once

// A multi-armed bandit that divides a job's time among alternatives, such as backends.

#include <cstddef>
#include <vector>

namespace gradiff {

// Divides a job's time among alternatives, such as backends. Two thirds of the time are divided in
// fixed shares, so that none starves. The rest follows each one's recent reward (new coverage and
// divergences) per second.
class TimeBudget {
 public:
  // There is an alternative for each of `shares`, which need not add up to 1.
  explicit TimeBudget(const std::vector<double>& shares);

  // Returns the index of the alternative, such as a backend, to use next: the one that has had the
  // least time relative to the share that it is due.
  size_t next() const;
  void record(size_t alternative, double seconds, double reward);

 private:
  struct Alternative {
    double share = 0;
    // The time spent on the alternative and the reward that it has earned. Both decay at the same
    // rate as the job runs, so that recent results count most.
    double seconds = 0;
    double reward = 0;
  };

  std::vector<Alternative> alternatives_;
};

}  // namespace gradiff
