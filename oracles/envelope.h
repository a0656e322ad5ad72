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
    // The elements share a relative error, such as all being 1% too large, that is clearly larger
    // than in eager or any noisy float64 run.
    kBiased,
    // The errors, taken over the whole tensor, are clearly larger than in eager or any noisy
    // float64 run.
    kNoisy,
    // Every element has been rounded to a narrower dtype, while eager's elements have not.
    kNarrowed,
  };

  Fit fit = Fit::kInside;
  // The worst measured error divided by the most that rounding allows for it. A ratio above 1 is
  // outside the envelope.
  double excess = 0;
  // True if the envelope is so wide that it accepts compiled values which are clearly worse than
  // eager's. Being inside it then does not show that the runs agree.
  bool too_wide = false;
  // True if some elements are outside the envelope, but this is not held against the compiler
  // because rounding error swamps the whole tensor.
  bool is_ill_conditioned = false;
  Figures figures = {};
  Witness witness = {};
};

// The factors by which values must exceed a limit to count as outside the envelope. They are above
// 1 when very many elements are compared, because some then exceed a limit by chance.
struct ExcessByChance {
  double of_element = 1;
  double in_bulk = 1;
};

// Whether the dtype `grid` can represent every value of `array` exactly.
bool fits_grid(const Array& array, DType grid);
// Returns a floating dtype, narrower than that of `other`, that can represent all values of `array`
// exactly but not all values of `other`. Returns nothing if there is none.
std::optional<DType> narrower_grid(const Array& array, const Array& other);

// The rounding envelope of one tensor. So that large tensors fit in memory, it does not keep the
// float64 runs with noise, but only each element's largest error and a sample of each run's errors.
class Envelope {
 public:
  // `eager` must outlive the envelope. Its last `suspects` elements are tested only one by one, as
  // `Sampling::suspects` explains.
  explicit Envelope(const Array& eager, size_t suspects = 0)
      : eager_(&eager), ordinary_(eager.size() - suspects) {}

  // The first run that is added must be the exact float64 run, and later runs have noise. Returns
  // false if `values` has another size than the eager tensor.
  bool add_run(std::span<const double> values);
  // The number of runs added so far, the exact run included.
  int runs() const { return runs_; }

  // Tests the values in `candidate` against the envelope. They must have the eager tensor's type,
  // and a noisy run must have been added.
  Assessment assess(const Array& candidate, ExcessByChance chance = {}) const;
  // Whether the scatter of the noisy float64 runs explains how far `candidate` is from eager.
  // Unlike `assess`, this makes no allowance for eager's own distance from float64, which is large
  // enough to excuse anything if eager ran on other inputs.
  bool explains_distance(const Array& candidate) const;

 private:
  double width(size_t index) const;
  bool has_finite_references(size_t index) const;
  bool is_near_a_pole(size_t index) const;
  void assess_elements(const Array& candidate, double excess_by_chance,
                       Assessment& assessment) const;
  // Returns the maximum of `size_at(index)` over the elements that are finite in eager and in every
  // float64 run.
  template <class Size>
  double largest(Size size_at) const;
  bool is_all_noise() const;
  bool may_be_flips(size_t outliers, double largest_error) const;
  bool has_enough_values(const std::vector<size_t>& sample) const;
  void assess_in_bulk(const Array& candidate, Assessment& assessment) const;
  void assess_precision(const Array& candidate, Assessment& assessment) const;
  Sample sample(const Array& candidate, size_t index) const;
  void point_at(size_t index, const Array& candidate, Figures& figures) const;
  void measure(const Array& candidate, Assessment& assessment) const;

  const Array* eager_;
  // The number of elements that are not suspects.
  size_t ordinary_;
  int runs_ = 0;
  std::vector<double> truth_;
  // `spread_` holds, for each element, the largest distance of a noisy run from the exact run.
  std::vector<double> spread_;
  // For each element, `classes_` has four bits that say whether it was finite, NaN, +inf or -inf in
  // eager or in any noisy float64 run.
  std::vector<uint8_t> classes_;
  // For each noisy float64 run, its error at every `sample_step_`th element. The tests of a whole
  // tensor use these samples.
  std::vector<std::vector<double>> sampled_errors_;
  size_t sample_step_ = 1;
};

}  // namespace gradiff
