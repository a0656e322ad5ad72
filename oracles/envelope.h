#pragma once

#include <span>
#include <vector>

#include "oracles/judgement.h"
#include "runtime/array.h"

namespace gradiff {

// How a candidate for a tensor lies in that tensor's envelope.
struct Assessment {
  enum class Finding : uint8_t {
    kInside,
    // An element is too far from its float64 value.
    kOutlier,
    // An element is finite where all references are not, or the reverse.
    kNonFinite,
    // Many elements are off in the same direction, or by more than in any reference.
    kBiased,
    kNoisy,
    // Every element has been rounded to a narrower dtype, and eager's have not.
    kNarrowed,
  };

  Finding finding = Finding::kInside;
  // How many times its limit the worst statistic is. Above 1 where it is not inside.
  double excess = 0;
  // Inside, but only because the envelope is too wide to exclude a plainly worse result.
  bool too_wide = false;
  // Inside although some elements are not, because the whole tensor is nothing but noise.
  bool is_ill_conditioned = false;
  Figures figures = {};
  Witness witness = {};
};

// Whether `grid` holds each of the values exactly.
bool fits_grid(const Array& array, DType grid);
// A narrower dtype that holds all the values of `array` but not all those of `other`.
std::optional<DType> narrower_grid(const Array& array, const Array& other);

// How far honest rounding could move each element of one tensor: docs/oracle.md has the rule.
// Runs are folded in as they come, so memory does not grow with their number.
class Envelope {
 public:
  // `eager` must outlive this.
  explicit Envelope(const Array& eager) : eager_(&eager) {}

  // The first is the float64 truth, the others are noisy. False if the size is not eager's.
  bool add_run(std::span<const double> values);
  // Including the truth.
  int runs() const { return runs_; }

  // `candidate` has eager's type. Needs at least one noisy run.
  // With `excess_by_chance` above 1, what chance would do to a few of very many elements is inside.
  Assessment assess(const Array& candidate, double excess_by_chance = 1) const;
  // Whether the noisy runs alone explain its distance from eager. `assess` also counts eager's own
  // error, which is as wide as any difference if eager ran on other inputs than the truth did.
  bool explains_distance(const Array& candidate) const;

 private:
  double width(size_t index) const;
  bool is_settled(size_t index) const;
  bool is_near_a_pole(size_t index) const;
  void assess_elements(const Array& candidate, double excess_by_chance,
                       Assessment& assessment) const;
  // Among the settled elements.
  template <class Size>
  double largest(Size size_at) const;
  bool is_swamped() const;
  bool may_be_flips(size_t outliers, double largest_error) const;
  void assess_in_bulk(const Array& candidate, Assessment& assessment) const;
  void assess_precision(const Array& candidate, Assessment& assessment) const;
  Sample sample(const Array& candidate, size_t index) const;
  void point_at(size_t index, const Array& candidate, Figures& figures) const;
  void measure(const Array& candidate, Assessment& assessment) const;

  const Array* eager_;
  int runs_ = 0;
  std::vector<double> truth_;
  // The largest distance of a noisy run from the truth.
  std::vector<double> spread_;
  // Which of finite, NaN, +inf and -inf eager and the noisy runs have been, as bits.
  std::vector<uint8_t> classes_;
  // Each noisy run's errors at every `sample_step_`th element, for the bulk statistics.
  std::vector<std::vector<double>> sampled_errors_;
  size_t sample_step_ = 1;
};

}  // namespace gradiff
