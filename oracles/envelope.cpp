#include "oracles/envelope.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "support/containers.h"

namespace gradiff {
namespace {

using Fit = Assessment::Fit;

// Each factor says how many times larger a statistic may be than in the worst reference run.
constexpr double kOutlierFactor = 4;
constexpr double kBiasFactor = 1.5;
constexpr double kNoiseFactor = 2.5;
// The float64 runs model half precision's rounding closely, but float32 kernels only roughly. So a
// bias below this value, which float32 arithmetic could cause, is always allowed.
constexpr double kLeastBias = 1e-4;
// The bias test is skipped when its limit is above this value, because cancellation has then
// magnified the reference runs' errors.
constexpr double kMostBias = 0.05;
// A tensor with fewer elements than this gives too little evidence for a statistical test.
constexpr size_t kFewestInBulk = 8;
constexpr size_t kMostSampled = 1U << 14U;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr uint8_t kFinite = 1;

uint8_t class_of(double value) {
  if (std::isfinite(value)) return kFinite;
  if (std::isnan(value)) return 2;
  return value > 0 ? 4 : 8;
}

// A Euclidean norm that neither overflows nor underflows on float64 values.
class Norm {
 public:
  void add(double value) { sum_ += static_cast<long double>(value) * value; }
  double value() const { return static_cast<double>(std::sqrt(sum_)); }
  double relative_to(const Norm& other) const {
    return sum_ == 0 ? 0 : static_cast<double>(std::sqrt(sum_ / other.sum_));
  }

 private:
  long double sum_ = 0;
};

// Statistics of a whole tensor's errors, with each error measured in its element's envelope width.
struct Bulk {
  // The bias is the relative error that the elements have in common.
  double bias = 0;
  double noise = 0;
};

// Returns the index where the arrays differ most. An element that is finite in only one array
// counts as the largest difference.
size_t most_different(const Array& a, const Array& b) {
  size_t found = 0;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double difference = class_of(a[i]) != class_of(b[i]) ? kInfinity : std::abs(a[i] - b[i]);
    if (difference > largest) found = i;
    largest = std::max(largest, difference);
  }
  return found;
}

}  // namespace

bool fits_grid(const Array& array, DType grid) {
  for (size_t i = 0; i < array.size(); ++i) {
    if (!std::isnan(array[i]) && round_to(grid, array[i]) != array[i]) return false;
  }
  return true;
}

std::optional<DType> narrower_grid(const Array& array, const Array& other) {
  for (const DType grid : {DType::kBF16, DType::kF16, DType::kF32}) {
    const bool narrower =
        byte_size(grid) < byte_size(other.type.dtype) && is_float(other.type.dtype);
    if (narrower && fits_grid(array, grid) && !fits_grid(other, grid)) return grid;
  }
  return std::nullopt;
}

bool Envelope::add_run(std::span<const double> values) {
  const size_t size = eager_->size();
  if (values.size() != size) return false;
  if (runs_++ == 0) {
    truth_.assign(values.begin(), values.end());
    spread_.assign(size, 0);
    classes_.resize(size);
    for (size_t i = 0; i < size; ++i) classes_[i] = class_of((*eager_)[i]);
    // The step is odd, so that the sample is not confined to one column of a power-of-two shape.
    sample_step_ = size / kMostSampled | 1U;
    return true;
  }
  for (size_t i = 0; i < size; ++i) {
    classes_[i] |= class_of(values[i]);
    spread_[i] = std::max(spread_[i], std::abs(values[i] - truth_[i]));
  }
  std::vector<double>& errors = sampled_errors_.emplace_back();
  for (size_t i = 0; i < size; i += sample_step_) errors.push_back(values[i] - truth_[i]);
  return true;
}

double Envelope::width(size_t index) const {
  const DType dtype = eager_->type.dtype;
  const double last_place =
      epsilon(dtype) * std::max(std::abs(truth_[index]), smallest_normal(dtype));
  return std::max({spread_[index], std::abs((*eager_)[index] - truth_[index]), last_place / 2});
}

// Distances at an element mean something only if eager and all float64 runs are finite there.
bool Envelope::has_finite_references(size_t index) const {
  return classes_[index] == kFinite && std::isfinite(truth_[index]);
}

// If rounding moves an element by more than its own size, the float64 runs may have avoided a NaN
// only by luck.
bool Envelope::is_near_a_pole(size_t index) const {
  return truth_[index] != 0 && spread_[index] > std::abs(truth_[index]);
}

Assessment Envelope::assess(const Array& candidate, double excess_by_chance) const {
  Assessment assessment;
  assess_elements(candidate, excess_by_chance, assessment);
  if (assessment.fit == Fit::kInside && is_float(candidate.type.dtype) &&
      !assessment.is_ill_conditioned) {
    assess_in_bulk(candidate, assessment);
    if (assessment.excess <= excess_by_chance) assessment.fit = Fit::kInside;
    if (assessment.fit == Fit::kInside) assess_precision(candidate, assessment);
  }
  measure(candidate, assessment);
  if (assessment.fit == Fit::kInside) {
    if (candidate.size() > 0)
      point_at(most_different(*eager_, candidate), candidate, assessment.figures);
    return assessment;
  }
  constexpr size_t kMostShown = 120;
  for (size_t i = 0; i < candidate.size(); i += candidate.size() / kMostShown | 1U) {
    const bool is_shown =
        assessment.fit == Fit::kOutlier && candidate.position(i) == assessment.figures.index;
    if (has_finite_references(i) && std::isfinite(candidate[i]) && !is_shown) {
      assessment.figures.samples.push_back(sample(candidate, i));
    }
  }
  return assessment;
}

bool Envelope::explains_distance(const Array& candidate) const {
  const DType dtype = eager_->type.dtype;
  Norm distance, spread;
  for (size_t i = 0; i < candidate.size(); ++i) {
    if (!has_finite_references(i) || !std::isfinite(candidate[i])) continue;
    distance.add(candidate[i] - (*eager_)[i]);
    spread.add(std::max(spread_[i], is_float(dtype) ? epsilon(dtype) * std::abs(truth_[i]) : 0));
  }
  return distance.value() <= 2 * kOutlierFactor * spread.value();
}

Sample Envelope::sample(const Array& candidate, size_t index) const {
  return {kOutlierFactor * width(index), std::abs((*eager_)[index] - truth_[index]),
          std::abs(candidate[index] - truth_[index])};
}

template <class Size>
double Envelope::largest(Size size_at) const {
  double widest = 0;
  for (size_t i = 0; i < spread_.size(); ++i)
    widest = std::max(widest, has_finite_references(i) ? size_at(i) : 0);
  return widest;
}

// A ReLU whose input changed sign in none of the noisy runs can still do so when compiled. That
// moves a few elements by far more than their own width, but by no more than other elements were
// seen to move.
bool Envelope::may_be_flips(size_t outliers, double largest_error) const {
  constexpr size_t kFewestPerFlip = 100;
  return outliers * kFewestPerFlip <= spread_.size() &&
         largest_error <= 2 * largest([&](size_t i) { return spread_[i]; });
}

// Whether rounding leaves the tensor as a whole without one correct digit, both in eager and in the
// noisy runs.
bool Envelope::is_all_noise() const {
  constexpr double kLargestUsefulError = 0.5;
  Norm truth, spread, eager_error;
  for (size_t i = 0; i < spread_.size(); ++i) {
    if (!has_finite_references(i)) continue;
    truth.add(truth_[i]);
    spread.add(spread_[i]);
    eager_error.add((*eager_)[i] - truth_[i]);
  }
  return std::min(spread.value(), eager_error.value()) > kLargestUsefulError * truth.value();
}

void Envelope::assess_elements(const Array& candidate, double excess_by_chance,
                               Assessment& assessment) const {
  const Array& eager = *eager_;
  const bool integral = !is_float(eager.type.dtype);
  // A wrong finite number is better evidence than a NaN, so the report prefers it to a NaN.
  std::optional<size_t> worst;
  std::optional<size_t> non_finite;
  double worst_excess = -1;
  double largest_error = 0;
  bool outliers_are_all_noise = true;
  for (size_t i = 0; i < eager.size(); ++i) {
    if (eager.same_bits(candidate, i)) continue;
    const double value = candidate[i];
    if (value == eager[i] && !integral) continue;
    if (std::isnan(value) && std::isnan(eager[i])) continue;
    ++assessment.figures.differing;
    if (has_finite_references(i) && std::isfinite(value)) {
      // An integer must be exact where all reference runs agree, and may have any value elsewhere.
      const double excess = integral ? (width(i) == 0 ? kInfinity : 0)
                                     : std::abs(value - truth_[i]) / (kOutlierFactor * width(i));
      assessment.figures.outside += excess > 1 ? 1 : 0;
      if (excess > 1) {
        largest_error = std::max(largest_error, std::abs(value - truth_[i]));
        outliers_are_all_noise = outliers_are_all_noise && width(i) > std::abs(truth_[i]);
      }
      if (excess > worst_excess) worst = i;
      worst_excess = std::max(worst_excess, excess);
      continue;
    }
    const bool class_is_wrong =
        has_finite_references(i) ? !is_near_a_pole(i)
                                 : (classes_[i] & kFinite) == 0 &&
                                       (std::isfinite(value) || classes_[i] == class_of(eager[i]));
    if (class_is_wrong) {
      ++assessment.figures.outside;
      non_finite = non_finite.value_or(i);
    } else if (has_finite_references(i) ||
               (std::isfinite(eager[i]) && (classes_[i] & class_of(value)) == 0)) {
      assessment.too_wide = true;
    }
  }
  // Dividing by noise, as the inverse of a singular matrix does, gives errors with so long a tail
  // that no number of runs bounds them element by element.
  assessment.is_ill_conditioned = worst_excess > 1 && outliers_are_all_noise &&
                                  largest_error <= largest([&](size_t i) { return width(i); }) &&
                                  is_all_noise();
  assessment.too_wide |= assessment.is_ill_conditioned;
  const bool has_outlier =
      worst_excess > excess_by_chance && !assessment.is_ill_conditioned &&
      !(excess_by_chance > 1 && may_be_flips(assessment.figures.outside, largest_error));
  if (!has_outlier && non_finite) {
    assessment.fit = Fit::kNonFinite;
    worst = non_finite;
    worst_excess = kInfinity;
  } else if (has_outlier) {
    assessment.fit = Fit::kOutlier;
  }
  if (!worst) return;
  assessment.excess = worst_excess;
  Figures& figures = assessment.figures;
  point_at(*worst, candidate, figures);
  if (assessment.fit == Fit::kOutlier) figures.samples.push_back(sample(candidate, *worst));
  // Eager is within one width of the exact value, so an outlier is more than three widths from
  // eager.
  assessment.witness = witness::Element{figures.index, (kOutlierFactor - 1) * figures.width};
}

void Envelope::point_at(size_t index, const Array& candidate, Figures& figures) const {
  figures.index = eager_->position(index);
  figures.truth = truth_[index];
  figures.eager = (*eager_)[index];
  figures.compiled = candidate[index];
  figures.width = has_finite_references(index) ? width(index) : 0;
}

void Envelope::assess_in_bulk(const Array& candidate, Assessment& assessment) const {
  std::vector<size_t> sample;
  for (size_t i = 0; i < candidate.size(); i += sample_step_) {
    if (has_finite_references(i) && (spread_[i] > 0 || truth_[i] != 0)) sample.push_back(i);
  }
  if (sample.empty()) return;
  // Weights are capped at the upper quartile, so that one element with an unusually narrow envelope
  // cannot decide the bias alone.
  std::vector<double> sizes =
      map_to_vector(sample, [&](size_t i) { return std::abs(truth_[i]) / width(i); });
  const auto upper_quartile = sizes.begin() + std::ssize(sizes) * 3 / 4;
  std::ranges::nth_element(sizes, upper_quartile);
  const double heaviest = *upper_quartile;
  const auto bulk = [&](const auto& error_at) {
    double along = 0;
    double weight = 0;
    Norm noise;
    for (const size_t i : sample) {
      const double error = error_at(i) / width(i);
      const double size = truth_[i] / width(i);
      const double capped_size = std::abs(size) > heaviest ? heaviest * heaviest / size : size;
      along += error * capped_size;
      weight += size * capped_size;
      noise.add(error);
    }
    return Bulk{weight > 0 ? std::abs(along) / weight : 0, noise.value()};
  };
  const Bulk of_eager = bulk([&](size_t i) { return (*eager_)[i] - truth_[i]; });
  // These limits have floors, because one rounded constant shifts all elements alike, and because
  // any result may be off by half a width.
  Bulk limit{
      std::max({kLeastBias, kBiasFactor * epsilon(candidate.type.dtype) / 2,
                kBiasFactor * of_eager.bias}),
      kNoiseFactor * std::max(of_eager.noise, std::sqrt(static_cast<double>(sample.size())) / 2)};
  for (const std::vector<double>& errors : sampled_errors_) {
    const Bulk of_run = bulk([&](size_t i) { return errors[i / sample_step_]; });
    limit = {std::max(limit.bias, kBiasFactor * of_run.bias),
             std::max(limit.noise, kNoiseFactor * of_run.noise)};
  }
  const Bulk actual = bulk([&](size_t i) { return candidate[i] - truth_[i]; });
  const double bias_excess = limit.bias > kMostBias ? 0 : actual.bias / limit.bias;
  const double noise_excess = sample.size() < kFewestInBulk ? 0 : actual.noise / limit.noise;
  if (!(std::max(bias_excess, noise_excess) > 1)) return;
  assessment.fit = bias_excess > 1 ? Fit::kBiased : Fit::kNoisy;
  assessment.excess = std::max(bias_excess, noise_excess);
}

// The error of a step that wrongly ran in half precision is lost among the errors of steps that
// rightly did. Such a step still leaves the last bits of every element zero.
void Envelope::assess_precision(const Array& candidate, Assessment& assessment) const {
  const std::optional<DType> grid = narrower_grid(candidate, *eager_);
  if (!grid) return;
  // Exact results and the remainders of cancellations also have few significant bits, so they do
  // not count as evidence of a narrower dtype.
  constexpr double kEpsilonsOffGrid = 64;
  constexpr double kMostRelativeWidth = 0.25;
  const double least_gap = kEpsilonsOffGrid * epsilon(candidate.type.dtype);
  const auto is_off_grid = [&](double value) {
    return std::abs(round_to(*grid, value) - value) > least_gap * std::abs(value);
  };
  // `evidence` keeps one index for each distinct magnitude, since repeated values add no evidence.
  std::map<double, size_t> evidence;
  for (size_t i = 0; i < candidate.size(); i += sample_step_) {
    if (has_finite_references(i) && width(i) < kMostRelativeWidth * std::abs(truth_[i]) &&
        is_off_grid((*eager_)[i]) && is_off_grid(truth_[i]) && std::isfinite(candidate[i])) {
      evidence.emplace(std::abs(candidate[i]), i);
    }
  }
  if (evidence.size() < kFewestInBulk) return;
  // If most of these elements fit the narrower dtype in some noisy run, correct rounding can also
  // produce such values.
  for (const std::vector<double>& errors : sampled_errors_) {
    const auto off_grid = std::ranges::count_if(evidence, [&](const auto& entry) {
      return is_off_grid(truth_[entry.second] + errors[entry.second / sample_step_]);
    });
    if (2 * off_grid < std::ssize(evidence)) return;
  }
  assessment.fit = Fit::kNarrowed;
  assessment.excess = kInfinity;
  assessment.witness = witness::Precision{*grid};
}

void Envelope::measure(const Array& candidate, Assessment& assessment) const {
  const Array& eager = *eager_;
  Figures& figures = assessment.figures;
  Norm truth, eager_error, candidate_error, spread, distance, eager_size;
  double along_signs = 0;
  double magnitude = 0;
  bool eager_overflows = false;
  for (size_t i = 0; i < eager.size(); ++i) {
    const double expected = eager[i];
    const double actual = candidate[i];
    if (!std::isfinite(truth_[i]) || !std::isfinite(actual)) continue;
    eager_overflows = eager_overflows || !std::isfinite(expected);
    if (!std::isfinite(expected)) continue;
    truth.add(truth_[i]);
    eager_error.add(expected - truth_[i]);
    candidate_error.add(actual - truth_[i]);
    if (has_finite_references(i)) spread.add(spread_[i]);
    distance.add(actual - expected);
    eager_size.add(expected);
    along_signs += expected == 0 ? 0 : (actual - expected) * std::copysign(1.0, expected);
    magnitude += std::abs(expected);
    const double difference = std::abs(actual - expected);
    figures.largest_difference = std::max(figures.largest_difference, difference);
    if (expected != 0) {
      figures.largest_relative_difference =
          std::max(figures.largest_relative_difference, difference / std::abs(expected));
    }
  }
  figures.dtype = eager.type.dtype;
  figures.elements = eager.size();
  figures.eager_error = eager_error.relative_to(truth);
  figures.compiled_error = candidate_error.relative_to(truth);
  figures.spread = spread.relative_to(truth);
  const bool eager_is_inaccurate =
      eager_error.value() > kOutlierFactor * std::max(candidate_error.value(), spread.value()) &&
      figures.eager_error > epsilon(figures.dtype);
  figures.eager_is_far = assessment.fit == Fit::kInside && (eager_overflows || eager_is_inaccurate);
  if (assessment.fit == Fit::kBiased)
    assessment.witness = witness::Scale{std::abs(along_signs) / magnitude / 2};
  if (assessment.fit == Fit::kNoisy)
    assessment.witness = witness::Distance{distance.relative_to(eager_size) / 2};
  if (assessment.fit != Fit::kInside) figures.compiled_grid = narrower_grid(candidate, eager);

  // If eager has two correct digits and the compiled values have none, "inside the envelope" must
  // not be reported as agreement.
  constexpr double kAccurate = 0.01;
  constexpr double kWrong = 0.2;
  assessment.too_wide |= is_float(figures.dtype) && figures.eager_error < kAccurate &&
                         figures.compiled_error > kWrong && truth.value() > 0;
}

}  // namespace gradiff
