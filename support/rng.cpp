#include "support/rng.h"

#include <numeric>

namespace gradiff {

uint64_t Rng::next() {
  uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
  mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
  mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
  return mixed ^ (mixed >> 31U);
}

double Rng::unit() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

int64_t Rng::between(int64_t low, int64_t high) {
  if (high <= low) return low;
  return low + static_cast<int64_t>(below(static_cast<size_t>(high - low) + 1));
}

size_t Rng::below(size_t count) { return count == 0 ? 0 : next() % count; }

size_t Rng::weighted(const std::vector<double>& weights) {
  double left = unit() * std::accumulate(weights.begin(), weights.end(), 0.0);
  size_t chosen = 0;
  for (size_t i = 0; i < weights.size() && left >= 0; ++i) {
    if (weights[i] <= 0) continue;
    chosen = i;
    left -= weights[i];
  }
  return chosen;
}

}  // namespace gradiff
