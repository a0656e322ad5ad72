#pragma once

// The oracle compares an eager run with a compiled run. For each step of the runs, such as a
// script's compiled call or backward, it checks whether both finish, then the structure of their
// results, and then the values.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "oracles/difference.h"
#include "oracles/envelope.h"
#include "oracles/judgement.h"
#include "runtime/engine.h"

namespace gradiff {

// How many float64 runs a comparison asks for. The default suits code that is cheap to run.
struct RunPlan {
  static constexpr int kEnoughForBranches = 33;

  // The total number of runs after each round: one exact run, and the rest with noise.
  std::vector<int> rounds = {9, 33, 129};
  // If set, the runs end once there are this many and a tensor is far outside its envelope. A few
  // are not enough for a call of many ops, in which rounding may flip a branch such as an argmax.
  std::optional<int> enough_when_clear = {};
  // If true, the tests of a whole tensor make no allowance for chance, however large the tensor is.
  // That suits a single op, whose errors are independent and so average out.
  bool is_strict_in_bulk = false;
};

// A comparison runs nothing itself. While `next_request` asks for float64 runs, the caller makes
// those runs and passes their values to `fold`.
class Comparison {
 public:
  // `eager` and `compiled` must outlive the comparison.
  Comparison(const Observations& eager, const Observations& compiled, RunPlan plan = {});
  // Allows further rounds of float64 runs, with these totals.
  void extend_plan(const std::vector<int>& rounds);

  // Returns the float64 runs that are needed next. More runs can only widen an envelope, so the
  // first request is small, and larger ones follow only while a tensor is still outside its
  // envelope.
  std::optional<Float64Request> next_request();
  void fold(const std::string& label, int run, std::span<const double> values);
  // Tells the comparison that the float64 runs which it asked for could not be made.
  void give_up(const Failure& failure);
  // Whether the verdict is valid only if a second eager run repeats the first.
  bool needs_second_eager_run() const;
  // Takes a second eager run, and stops counting against the compiler any difference that also
  // occurs between the two eager runs. Returns true if it set a tensor aside, in which case
  // `next_request` may ask for float64 runs for other tensors.
  bool discount(const Observations& eager_again);

  Judgement judgement() const;
  // Returns the verdict that holds whatever the values are, as for an exception, if there is one.
  std::optional<Judgement> judgement_without_values() const;
  // Returns the reason for the verdict `rounding`, which says how many values differ.
  std::string rounding_in_words() const;
  // Returns the step that shows a divergence which `judgement` reported.
  size_t step_of(const Divergence& divergence) const;
  // Judges whether another compiled run still shows the divergence that `judgement` reports. This
  // reuses the diverging tensor's envelope, so it needs no float64 runs and ignores all other
  // values.
  Judgement retest(const Observations& other) const;

  // Whether a tensor is far outside its envelope, as `Difference::is_far_outside` defines that.
  bool has_large_error() const;
  const std::vector<Difference>& differences() const { return differences_; }

  bool has_python_differences() const;
  // Describes a tensor that eager rounded to a narrower dtype along the way, while the compiled
  // code did not.
  struct SkippedCast {
    size_t step;
    std::string label;
    DType dtype;
  };
  std::optional<SkippedCast> skipped_cast() const;

 private:
  void walk_steps();
  Assessment assess(const Difference& difference, const Array& candidate) const;

  Judgement judgement_without_sides() const;
  std::optional<Judgement> judge_invalid() const;
  std::optional<Judgement> judge_outside() const;
  std::optional<Judgement> judge_uncompiled() const;
  Judgement judge_inside() const;

  const Observations& eager_;
  const Observations& compiled_;
  RunPlan plan_;
  Sides sides_;
  std::vector<Difference> differences_;
  // The judgement that ended the comparison early, for example because only one run raised or a
  // result's shape differs. Nothing after that point in the runs is compared.
  std::optional<Judgement> early_judgement_;
  std::optional<Failure> float64_failure_;
  size_t last_step_compared_ = 0;
  size_t tensors_compared_ = 0;
  size_t differing_elements_ = 0;
};

// Returns the factor by which the largest of `count` errors may exceed its rounding limit by
// chance. For a limit from eight noisy runs, the chance of exceeding it by a factor f falls as
// f^-8.
double excess_by_chance(size_t count);

}  // namespace gradiff
