#include "fuzz/feedback/counter_map.h"

namespace gradiff {

CounterMap::CounterMap(std::span<const SignalDomain> domains) {
  for (const SignalDomain& domain : domains) {
    if (!has_counter_range(domain)) continue;
    range_starts_[&domain] = ranges_end_;
    ranges_end_ += kCountersPerDomain;
  }
}

std::vector<uint32_t> CounterMap::counters_for(const Signals& signals, const Signals& new_signals) {
  std::vector<uint32_t> counters;
  for (const Signal& signal : signals) {
    if (has_counter_range(*signal.domain))
      counters.push_back(range_starts_.at(signal.domain) + signal.id % kCountersPerDomain);
  }
  for (const Signal& signal : new_signals) {
    if (signal.domain->is_reported_once)
      counters.push_back(ranges_end_ + single_counters_used_++ % (kCounters - ranges_end_));
  }
  return counters;
}

}  // namespace gradiff
