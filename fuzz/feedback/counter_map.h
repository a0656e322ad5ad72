#pragma once

// Translates coverage signals into libFuzzer's counters, which are the only feedback that it reads.

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "fuzz/feedback/signal.h"
#include "fuzz/search/libfuzzer.h"

namespace gradiff {

inline constexpr uint32_t kCountersPerDomain = 1U << 14U;

// A coverage domain owns a range of `kCountersPerDomain` counters, unless its signals are reported
// only once. Signals that are reported once take the counters that are left, one after another.
constexpr bool has_counter_range(const SignalDomain& domain) {
  return domain.use == SignalUse::kCoverage && !domain.is_reported_once;
}

// Whether the domains' ranges leave some counters for the signals that are reported once.
constexpr bool has_counters_for(std::span<const SignalDomain> domains) {
  return std::ranges::count_if(domains, has_counter_range) * kCountersPerDomain < kCounters;
}

class CounterMap {
 public:
  explicit CounterMap(std::span<const SignalDomain> domains);

  // The counters to set for a program that shows `signals`, of which `new_signals` are new. A
  // signal that is reported once sets a counter only when it is new.
  std::vector<uint32_t> counters_for(const Signals& signals, const Signals& new_signals);

 private:
  std::map<const SignalDomain*, uint32_t> range_starts_;
  uint32_t ranges_end_ = 0;
  uint64_t single_counters_used_ = 0;
};

}  // namespace gradiff
