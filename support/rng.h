#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace gradiff {

// SplitMix64 with its own distributions, so that a seed means the same on every standard library.
// Never draw twice within one function call's arguments: their order is up to the compiler.
class Rng {
 public:
  explicit Rng(uint64_t seed) : state_(seed) {}

  uint64_t next();
  // Uniform on [0, 1).
  double unit();
  // Uniform on [low, high], or `low` when that is empty.
  int64_t between(int64_t low, int64_t high);
  // Uniform on [0, count), or 0 when that is empty.
  size_t below(size_t count);
  bool chance(double probability) { return unit() < probability; }
  // An index drawn in proportion to its weight. At least one weight must be positive.
  size_t weighted(const std::vector<double>& weights);

  template <class T>
  const T& pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

 private:
  uint64_t state_;
};

}  // namespace gradiff
