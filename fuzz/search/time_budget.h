#pragma once

// A multi-armed bandit that divides a job's time among alternatives, such as backends.

#include <cstddef>
#include <vector>

namespace gradiff {

// Half of the time is shared equally, so that no alternative starves. The other half is shared in
// proportion to each alternative's recent reward per second.
class TimeBudget {
 public:
  explicit TimeBudget(size_t count) : alternatives_(count) {}

  // Returns the index of the alternative that is furthest behind its share of the time.
  size_t next() const;
  void record(size_t alternative, double seconds, double reward);

 private:
  struct Alternative {
    double seconds = 0;
    double reward = 0;
  };

  // Time and reward decay together as the job runs, so that recent results count most.
  std::vector<Alternative> alternatives_;
};

}  // namespace gradiff
