#pragma once

// Counts how often each feedback signal (see signal.h) has been seen.

#include <cstddef>
#include <unordered_map>

#include "fuzz/feedback/signal.h"

namespace gradiff {

// Counts how often each feedback signal has been seen. A job uses one instance to detect new
// coverage, and one more for each backend to find the candidate programs that are rare there.
class SignalCounts {
 public:
  // Adds `times` to the count of each signal. Returns the signals that had never been seen before,
  // in order and without duplicates.
  Signals add(const Signals& signals, int times = 1);

  // Scores how unfamiliar the signals are, as the sum of 1 / (1 + times seen) over all of them.
  double rarity(const Signals& signals) const;

 private:
  struct Hash {
    size_t operator()(const Signal& signal) const noexcept { return signal.id; }
  };

  std::unordered_map<Signal, int64_t, Hash> counts_;
};

}  // namespace gradiff
