#include "faults.h"

#include <algorithm>
#include <cmath>

namespace gradiff {
namespace {

template <class Change>
std::optional<Array> changed(const Array& healthy, Change change) {
  std::vector<double> values;
  bool differs = false;
  for (size_t i = 0; i < healthy.size(); ++i) {
    values.push_back(round_to(healthy.type.dtype, change(i, healthy[i])));
    differs = differs || (values.back() != healthy[i] && !std::isnan(healthy[i]));
  }
  return differs ? std::optional(Array::from(healthy.type, values)) : std::nullopt;
}

std::optional<Array> one_element(const Array& healthy, Rng& rng) {
  std::vector<size_t> nonzero;
  for (size_t i = 0; i < healthy.size(); ++i) {
    if (healthy[i] != 0 && std::isfinite(healthy[i])) nonzero.push_back(i);
  }
  if (nonzero.empty()) return std::nullopt;
  return changed(healthy, [wrong = rng.pick(nonzero)](size_t i, double value) {
    return i == wrong ? 1.5 * value : value;
  });
}

template <DType kNarrow>
std::optional<Array> through(const Array& healthy, Rng& /*rng*/) {
  if (healthy.type.dtype != DType::kF32) return std::nullopt;
  return changed(healthy, [](size_t, double value) { return round_to(kNarrow, value); });
}

std::optional<Array> scaled(const Array& healthy, Rng& /*rng*/) {
  return changed(healthy, [](size_t, double value) { return 1.01 * value; });
}

}  // namespace

const std::vector<Fault>& tensor_faults() {
  static const std::vector<Fault> all{{"one element x1.5", one_element},
                                      {"fp32 via bf16", through<DType::kBF16>},
                                      {"fp32 via fp16", through<DType::kF16>},
                                      {"1% scale", scaled}};
  return all;
}

std::optional<Array> zero_tiny_gradient(const Array& healthy, Rng& /*rng*/) {
  constexpr double kTiny = 1e-3;
  for (size_t i = 0; i < healthy.size(); ++i) {
    if (!(std::abs(healthy[i]) < kTiny)) return std::nullopt;
  }
  return changed(healthy, [](size_t, double) { return 0.0; });
}

}  // namespace gradiff
