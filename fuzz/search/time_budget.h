#pragma once

#include <cstddef>
#include <vector>

namespace gradiff {

// Divides time among alternatives. Half is shared equally, so that none starves, and half follows
// what each has lately yielded for a second.
class TimeBudget {
 public:
  explicit TimeBudget(size_t count) : arms_(count) {}

  // The one that is furthest behind its share.
  size_t next() const;
  void record(size_t arm, double seconds, double yield);

 private:
  struct Arm {
    double seconds = 0;
    double yield = 0;
  };

  // Both of an arm's figures fade as time is spent on any.
  std::vector<Arm> arms_;
};

}  // namespace gradiff
