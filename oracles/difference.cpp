#include "oracles/difference.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace gradiff {

bool Difference::is_far_outside() const {
  constexpr double kTimesRounding = 8;
  // A few runs can all be accurate by luck, but not in this many elements at once.
  constexpr size_t kFewestElements = 64;
  constexpr int kRunsForAnySize = 9;
  if (!is_outside() || unrepeatable || !unfollowed.empty()) return false;
  const Figures& measured = assessment.value().figures;
  if (measured.outside < kFewestElements && envelope.runs() < kRunsForAnySize) return false;
  if (assessment->fit == Assessment::Fit::kNonFinite) return envelope.runs() >= kRunsForAnySize;
  return is_float(measured.dtype) &&
         measured.compiled_error > kTimesRounding * std::max(measured.spread, measured.eager_error);
}

bool Difference::is_excused_by_eager_error() const {
  return assessment && !is_outside() && eager->role != Role::kLeftover &&
         !envelope.explains_distance(*compiled->array);
}

bool Difference::has_large_eager_error() const {
  return assessment && eager->role != Role::kLeftover && assessment->figures.eager_error > 0.1;
}

bool Difference::is_not_reproduced() const {
  constexpr double kFar = 0.01;
  const Figures& measured = assessment.value().figures;
  const double error = std::min(measured.eager_error, measured.compiled_error);
  return is_float(measured.dtype) && error > kFar && measured.spread < kFar * error &&
         is_excused_by_eager_error();
}

double Difference::relative_distance() const {
  const Array& expected = eager->array.value();
  const Array& actual = compiled->array.value();
  long double distance = 0;
  long double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const long double value = expected[i];
    if (std::isfinite(value)) size += value * value;
    if (value == actual[i] || (std::isnan(value) && std::isnan(actual[i]))) continue;
    distance += (actual[i] - value) * (actual[i] - value);
  }
  const auto ratio = static_cast<double>(std::sqrt(distance / size));
  return std::isnan(ratio) ? std::numeric_limits<double>::infinity() : ratio;
}

Figures Difference::figures() const {
  Figures labelled = assessment.value().figures;
  labelled.label = eager->label;
  labelled.eager_text = eager->text;
  labelled.compiled_text = compiled->text;
  if (const auto& sampling = compiled->sampling; sampling && !labelled.index.empty()) {
    labelled.is_sampled = true;
    labelled.index = Array{{labelled.dtype, sampling->shape}, ""}.position(
        sampling->indices.at(labelled.index[0]));
  }
  return labelled;
}

}  // namespace gradiff
