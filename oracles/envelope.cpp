#include "oracles/envelope.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "support/containers.h"

namespace gradiff {
namespace {

using Fit = Assessment::Fit;

// The compiled values may exceed the worst error of eager and the noisy float64 runs by these
// factors: for one element, for the relative error that all elements share, and for the norm of all
// errors.
constexpr double kOutlierFactor = 4;
constexpr double kBiasFactor = 1.5;
constexpr double kNoiseFactor = 2.5;
// A bias, which is a relative error that all elements share, is always allowed up to this value.
// Float32 arithmetic could cause that much, and the float64 runs model float32 kernels only
// roughly.
constexpr double kLeastBias = 1e-4;
// The test for a bias (a relative error that all elements share) is skipped if it would have to
// allow more than this. Cancellation has then magnified the errors of eager or the noisy float64
// runs.
constexpr double kMostBias = 0.05;
// A statistical test of a whole tensor is skipped if it would rest on fewer elements than this.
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

// Statistics of a whole tensor's errors against float64. Each element's error is first divided by
// how far rounding can move that element.
struct Bulk {
  // The bias is the relative error that all elements share. It is 0.01 if every element is 1% too
  // large.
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
    // Whole-tensor statistics use every `sample_step_`th element. The stride is odd, so that it
    // does not pick only one column of a tensor whose rows have a power-of-two length.
    sample_step_ = ordinary_ / kMostSampled | 1U;
    return true;
  }
  for (size_t i = 0; i < size; ++i) {
    classes_[i] |= class_of(values[i]);
    spread_[i] = std::max(spread_[i], std::abs(values[i] - truth_[i]));
  }
  std::vector<double>& errors = sampled_errors_.emplace_back();
  for (size_t i = 0; i < ordinary_; i += sample_step_) errors.push_back(values[i] - truth_[i]);
  return true;
}

double Envelope::width(size_t index) const {
  const DType dtype = eager_->type.dtype;
  const double last_place =
      epsilon(dtype) * std::max(std::abs(truth_[index]), smallest_normal(dtype));
  return std::max({spread_[index], std::abs((*eager_)[index] - truth_[index]), last_place / 2});
}

// Whether the element is finite in eager and in every float64 run. Only then can its error be
// measured as a distance.
bool Envelope::has_finite_references(size_t index) const {
  return classes_[index] == kFinite && std::isfinite(truth_[index]);
}

// Whether rounding moves the element by more than its own size, as it does near a division by zero.
// A compiled NaN there is no bug, since the float64 runs may have stayed finite only by luck.
bool Envelope::is_near_a_pole(size_t index) const {
  return truth_[index] != 0 && spread_[index] > std::abs(truth_[index]);
}

Assessment Envelope::assess(const Array& candidate, ExcessByChance chance) const {
  Assessment assessment;
  assess_elements(candidate, chance.of_element, assessment);
  // In a large model, a few float64 runs leave some widths tiny by chance, and may all miss the
  // bias from a rounded constant. So there the tensor's error must also stand out from eager's own.
  const auto is_faint = [&] {
    if (chance.in_bulk == 1) return false;
    Assessment norms;
    measure(candidate, norms);
    return norms.figures.compiled_error <= kBiasFactor * norms.figures.eager_error;
  };
  if (assessment.fit == Fit::kInside && is_float(candidate.type.dtype) &&
      !assessment.is_ill_conditioned) {
    assess_in_bulk(candidate, assessment);
    if (assessment.excess <= chance.in_bulk || is_faint()) assessment.fit = Fit::kInside;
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
  for (size_t i = 0; i < ordinary_; ++i) {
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

// Whether the elements outside the envelope could come from a branch that rounding flipped, such as
// a ReLU whose input changed sign when compiled but in no noisy run. They must be at most 1% of the
// tensor, and off by at most twice the most that any element moved in the noisy runs.
bool Envelope::may_be_flips(size_t outliers, double largest_error) const {
  constexpr size_t kFewestPerFlip = 100;
  return outliers * kFewestPerFlip <= ordinary_ &&
         largest_error <= 2 * largest([&](size_t i) { return spread_[i]; });
}

// Whether rounding error swamps the tensor: both eager and the noisy float64 runs are off by more
// than half the norm of the exact result.
bool Envelope::is_all_noise() const {
  constexpr double kLargestUsefulError = 0.5;
  Norm truth, spread, eager_error;
  for (size_t i = 0; i < ordinary_; ++i) {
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
  // The worst finite element and the first wrong NaN or infinity are tracked separately. If both
  // are outside the envelope, the finite one is reported, because it is better evidence of a bug.
  std::optional<size_t> worst;
  std::optional<size_t> non_finite;
  double worst_excess = -1;
  double largest_error = 0;
  bool outliers_are_all_noise = true;
  size_t beyond_chance = 0;
  for (size_t i = 0; i < eager.size(); ++i) {
    if (eager.same_bits(candidate, i)) continue;
    const double value = candidate[i];
    if (value == eager[i] && !integral) continue;
    if (std::isnan(value) && std::isnan(eager[i])) continue;
    ++assessment.figures.differing;
    if (has_finite_references(i) && std::isfinite(value)) {
      // An integer element must be exact if eager and all float64 runs agree on it. If they do not,
      // rounding decides it, and any value is accepted.
      const double excess = integral ? (width(i) == 0 ? kInfinity : 0)
                                     : std::abs(value - truth_[i]) / (kOutlierFactor * width(i));
      assessment.figures.outside += excess > 1 ? 1 : 0;
      beyond_chance += excess > excess_by_chance && i < ordinary_ ? 1 : 0;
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
  // If the whole tensor is rounding noise, elements outside the envelope prove nothing. Dividing by
  // noise, as inverting a singular matrix does, now and then gives an error far larger than any
  // that the float64 runs saw.
  assessment.is_ill_conditioned = worst_excess > excess_by_chance && outliers_are_all_noise &&
                                  largest_error <= largest([&](size_t i) { return width(i); }) &&
                                  is_all_noise();
  assessment.too_wide |= assessment.is_ill_conditioned;
  const bool has_outlier = worst_excess > excess_by_chance && !assessment.is_ill_conditioned &&
                           !(excess_by_chance > 1 && may_be_flips(beyond_chance, largest_error));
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
  // The repro script compares compiled with eager, as it has no envelope. Eager is within one
  // `width` of the exact value and an outlier is over four away, so the two differ by more than
  // three.
  assessment.witness = witness::Element{figures.index, (kOutlierFactor - 1) * figures.width};
}

void Envelope::point_at(size_t index, const Array& candidate, Figures& figures) const {
  figures.index = eager_->position(index);
  figures.truth = truth_[index];
  figures.eager = (*eager_)[index];
  figures.compiled = candidate[index];
  figures.width = has_finite_references(index) ? width(index) : 0;
}

// Whether the elements at `sample` have enough different values for a test of their noise. Equal
// elements went through the same roundings, so they count as one.
bool Envelope::has_enough_values(const std::vector<size_t>& sample) const {
  std::set<double> values;
  return std::ranges::any_of(sample, [&](size_t i) {
    values.insert(truth_[i]);
    return values.size() >= kFewestInBulk;
  });
}

void Envelope::assess_in_bulk(const Array& candidate, Assessment& assessment) const {
  std::vector<size_t> sample;
  for (size_t i = 0; i < ordinary_; i += sample_step_) {
    if (has_finite_references(i) && (spread_[i] > 0 || truth_[i] != 0)) sample.push_back(i);
  }
  if (sample.empty()) return;
  // When the tensor's common relative error is estimated, an element weighs more the larger its
  // value is against its rounding error. Weights are capped at the upper quartile, so that one
  // unusually precise element cannot decide the estimate alone.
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
  // The limits on the tensor's common relative error (bias) and on its noise have minimum values.
  // Rounding one constant can scale all elements alike, and any correct element may be off by half
  // its envelope's width.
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
  const double noise_excess = has_enough_values(sample) ? actual.noise / limit.noise : 0;
  if (!(std::max(bias_excess, noise_excess) > 1)) return;
  assessment.fit = bias_excess > 1 ? Fit::kBiased : Fit::kNoisy;
  assessment.excess = std::max(bias_excess, noise_excess);
}

// Detects a compiled result that was wrongly rounded to a narrower dtype, from the low bits of
// every element being zero. The size of the error cannot show this if other ops rightly ran in half
// precision and caused errors as large.
void Envelope::assess_precision(const Array& candidate, Assessment& assessment) const {
  const std::optional<DType> grid = narrower_grid(candidate, *eager_);
  if (!grid) return;
  // An element is evidence of a wrong cast only if its eager and exact values are over
  // `kEpsilonsOffGrid` epsilons from any value of the narrower dtype. Exact results such as 0.5,
  // and what cancellation leaves over, fit that dtype without any cast.
  constexpr double kEpsilonsOffGrid = 64;
  constexpr double kMostRelativeWidth = 0.25;
  const double least_gap = kEpsilonsOffGrid * epsilon(candidate.type.dtype);
  const auto is_off_grid = [&](double value) {
    return std::abs(round_to(*grid, value) - value) > least_gap * std::abs(value);
  };
  // `evidence` holds the indices of the elements that suggest a cast to a narrower dtype. It keeps
  // one for each distinct magnitude, since a repeated value proves nothing more.
  std::map<double, size_t> evidence;
  for (size_t i = 0; i < ordinary_; i += sample_step_) {
    if (has_finite_references(i) && width(i) < kMostRelativeWidth * std::abs(truth_[i]) &&
        is_off_grid((*eager_)[i]) && is_off_grid(truth_[i]) && std::isfinite(candidate[i])) {
      evidence.emplace(std::abs(candidate[i]), i);
    }
  }
  if (evidence.size() < kFewestInBulk) return;
  // If a noisy float64 run also gives values that fit the narrower dtype at most of the suspicious
  // elements, correct rounding can produce such values, and no wrong cast is reported.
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
    const double difference = std::abs(actual - expected);
    figures.largest_difference = std::max(figures.largest_difference, difference);
    if (expected != 0) {
      figures.largest_relative_difference =
          std::max(figures.largest_relative_difference, difference / std::abs(expected));
    }
    if (i >= ordinary_) continue;
    truth.add(truth_[i]);
    eager_error.add(expected - truth_[i]);
    candidate_error.add(actual - truth_[i]);
    if (has_finite_references(i)) spread.add(spread_[i]);
    distance.add(actual - expected);
    eager_size.add(expected);
    along_signs += expected == 0 ? 0 : (actual - expected) * std::copysign(1.0, expected);
    magnitude += std::abs(expected);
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

  // If eager is within 1% of float64 but the compiled values are over 20% off, being inside the
  // envelope only shows that the envelope is too wide. That must not be reported as agreement.
  constexpr double kAccurate = 0.01;
  constexpr double kWrong = 0.2;
  assessment.too_wide |= is_float(figures.dtype) && figures.eager_error < kAccurate &&
                         figures.compiled_error > kWrong && truth.value() > 0;
}

}  // namespace gradiff
