#pragma once

// The rounding envelope says how far correct rounding could move each element of a tensor. It is
// built from the exact float64 run (the "truth") and from float64 runs with added noise.
// docs/oracle.md states the rule.

#include <span>
#include <vector>

#include "oracles/judgement.h"
#include "runtime/array.h"

namespace gradiff {

// The result of testing a tensor's compiled values against the tensor's envelope.
struct Assessment {
  enum class Fit : uint8_t {
    kInside,
    // An element is too far from its float64 value.
    kOutlier,
    // An element is finite where eager and all float64 runs are not, or the reverse.
    kNonFinite,
    // The elements share a relative error that no reference run has.
    kBiased,
    // The elements are noisier than in any reference run.
    kNoisy,
    // Every element has been rounded to a narrower dtype, while eager's elements have not.
    kNarrowed,
  };

  Fit fit = Fit::kInside;
  // The ratio of the worst statistic to its limit. A ratio above 1 is outside the envelope.
  double excess = 0;
  // True if the values are inside only because the envelope is too wide to exclude a clearly worse
  // result.
  bool too_wide = false;
  // True if some elements are outside, but the tensor counts as inside because all of it is
  // rounding noise.
  bool is_ill_conditioned = false;
  Figures figures = {};
  Witness witness = {};
};

// Whether the dtype `grid` can represent every value of `array` exactly.
bool fits_grid(const Array& array, DType grid);
// Returns a narrower dtype that can represent all values of `array` but not all values of `other`.
std::optional<DType> narrower_grid(const Array& array, const Array& other);

// An envelope keeps each element's largest error and a sample of each run, and not the runs
// themselves, so that large tensors fit in memory.
class Envelope {
 public:
  // `eager` must outlive the envelope.
  explicit Envelope(const Array& eager) : eager_(&eager) {}

  // The first run that is added must be the exact float64 run, and later runs have noise. Returns
  // false if `values` has another size than the eager tensor.
  bool add_run(std::span<const double> values);
  // The number of runs added so far, the exact run included.
  int runs() const { return runs_; }

  // `candidate` must have the eager tensor's type, and at least one noisy run must have been added.
  // An `excess_by_chance` above 1 tolerates the few outliers that chance produces among very many
  // elements.
  Assessment assess(const Array& candidate, double excess_by_chance = 1) const;
  // Whether the noisy runs alone explain how far `candidate` is from eager. `assess` also allows
  // for eager's own error, which would excuse any difference if eager ran on other inputs than the
  // float64 runs did.
  bool explains_distance(const Array& candidate) const;

 private:
  double width(size_t index) const;
  bool has_finite_references(size_t index) const;
  bool is_near_a_pole(size_t index) const;
  void assess_elements(const Array& candidate, double excess_by_chance,
                       Assessment& assessment) const;
  // Returns the maximum of `size_at` over the elements whose references are all finite.
  template <class Size>
  double largest(Size size_at) const;
  bool is_all_noise() const;
  bool may_be_flips(size_t outliers, double largest_error) const;
  void assess_in_bulk(const Array& candidate, Assessment& assessment) const;
  void assess_precision(const Array& candidate, Assessment& assessment) const;
  Sample sample(const Array& candidate, size_t index) const;
  void point_at(size_t index, const Array& candidate, Figures& figures) const;
  void measure(const Array& candidate, Assessment& assessment) const;

  const Array* eager_;
  int runs_ = 0;
  std::vector<double> truth_;
  // `spread_` holds, for each element, the largest distance of a noisy run from the exact run.
  std::vector<double> spread_;
  // `classes_` holds, for each element, one bit for each of finite, NaN, +inf and -inf that eager
  // or a noisy run produced.
  std::vector<uint8_t> classes_;
  // The statistics over a whole tensor use each noisy run's error at every `sample_step_`th
  // element.
  std::vector<std::vector<double>> sampled_errors_;
  size_t sample_step_ = 1;
};

}  // namespace gradiff
