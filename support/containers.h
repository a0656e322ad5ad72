// Short forms of the standard algorithms that gradiff uses most on vectors.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

namespace gradiff {

template <class Range, class T>
bool contains(const Range& range, const T& item) {
  return std::find(std::begin(range), std::end(range), item) != std::end(range);
}

template <class T>
void append(std::vector<T>& to, std::vector<T> items) {
  std::move(items.begin(), items.end(), std::back_inserter(to));
}

template <class T>
void append_unique(std::vector<T>& to, const T& item) {
  if (!contains(to, item)) to.push_back(item);
}

template <class Range, class Function>
auto map_to_vector(const Range& range, Function function) {
  std::vector<std::decay_t<decltype(function(*std::begin(range)))>> mapped;
  mapped.reserve(std::size(range));
  for (const auto& item : range) mapped.push_back(function(item));
  return mapped;
}

template <class T, class Predicate>
std::vector<T> filter(std::vector<T> items, Predicate keep) {
  std::erase_if(items, [&](const T& item) { return !keep(item); });
  return items;
}

}  // namespace gradiff
