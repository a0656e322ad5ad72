#pragma once

// Maps coverage signals (see signal.h) to libFuzzer's coverage counters, which are the only
// feedback that libFuzzer reads.

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "fuzz/feedback/signal.h"
#include "fuzz/search/libfuzzer.h"

namespace gradiff {

inline constexpr uint32_t kCountersPerDomain = 1U << 14U;

// Whether this kind of signal owns a fixed range of `kCountersPerDomain` libFuzzer counters. Every
// kind of coverage does, except kinds that a worker reports only on first sight, such as compiler
// lines. Each new signal of those kinds takes the next counter after the fixed ranges.
constexpr bool has_counter_range(const SignalDomain& domain) {
  return domain.use == SignalUse::kCoverage && !domain.is_reported_once;
}

// Whether libFuzzer has enough counters for `domains`: their fixed ranges must leave some counters
// over for the signals that own no range, such as compiler lines.
constexpr bool has_counters_for(std::span<const SignalDomain> domains) {
  return std::ranges::count_if(domains, has_counter_range) * kCountersPerDomain < kCounters;
}

class CounterMap {
 public:
  explicit CounterMap(std::span<const SignalDomain> domains);

  // Returns the libFuzzer counters to set for a program that shows `signals`. `new_signals` are
  // those that no earlier program showed. A signal from a domain with `is_reported_once`, such as a
  // compiler line, sets a counter only when it is new.
  std::vector<uint32_t> counters_for(const Signals& signals, const Signals& new_signals);

 private:
  std::map<const SignalDomain*, uint32_t> range_starts_;
  uint32_t ranges_end_ = 0;
  uint64_t single_counters_used_ = 0;
};

}  // namespace gradiff
