#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace gradiff {

// A seeded random generator (SplitMix64). It has its own distributions, so that a seed gives the
// same results with every standard library. Never write `f(rng.next(), rng.next())`: C++ leaves the
// order of evaluating arguments open, so the result would depend on the compiler.
class Rng {
 public:
  explicit Rng(uint64_t seed) : state_(seed) {}

  uint64_t next();
  // Draws uniformly from [0, 1).
  double unit();
  // Draws uniformly from [low, high], or returns `low` if that range is empty.
  int64_t between(int64_t low, int64_t high);
  // Draws uniformly from [0, count), or returns 0 if `count` is 0.
  size_t below(size_t count);
  bool chance(double probability) { return unit() < probability; }
  // Draws an index with probability in proportion to its weight. At least one weight must be
  // positive.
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
