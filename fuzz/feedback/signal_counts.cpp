#include "fuzz/feedback/signal_counts.h"

namespace gradiff {

Signals SignalCounts::add(const Signals& signals, int times) {
  Signals new_signals;
  for (const Signal& signal : signals) {
    const auto [entry, is_new] = counts_.try_emplace(signal, 0);
    entry->second += times;
    if (is_new) new_signals.push_back(signal);
  }
  return new_signals;
}

double SignalCounts::rarity(const Signals& signals) const {
  double total = 0;
  for (const Signal& signal : signals) {
    const auto found = counts_.find(signal);
    total += 1.0 / static_cast<double>(1 + (found == counts_.end() ? 0 : found->second));
  }
  return total;
}

}  // namespace gradiff
