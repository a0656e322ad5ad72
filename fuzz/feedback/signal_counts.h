#pragma once

// The record of which signals have been seen, and how often.

#include <cstddef>
#include <unordered_map>

#include "fuzz/feedback/signal.h"

namespace gradiff {

// A job keeps one `SignalCounts` to tell which programs are new, and each backend's proposer keeps
// another to tell which candidates are rare on that backend.
class SignalCounts {
 public:
  // Counts each signal `times` more, and returns those never seen before, in order and once each.
  Signals add(const Signals& signals, int times = 1);

  // The sum of 1 / (1 + count) over the signals, so that an unseen signal adds 1.
  double rarity(const Signals& signals) const;

 private:
  struct Hash {
    size_t operator()(const Signal& signal) const noexcept { return signal.id; }
  };

  std::unordered_map<Signal, int64_t, Hash> counts_;
};

}  // namespace gradiff
