#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "oracles/envelope.h"
#include "oracles/judgement.h"
#include "runtime/engine.h"

namespace gradiff {

// Judges an eager run against a compiled one: outcome, structure, then values, step by step.
// It runs nothing itself. While `next_request` names shadow runs, feed them to `fold`.
class Comparison {
 public:
  // Both must outlive this.
  Comparison(const Observations& eager, const Observations& compiled);

  // More runs can only widen an envelope, so it asks for few first, and for more only while a
  // tensor is still outside.
  std::optional<Float64Request> next_request();
  void fold(const std::string& label, int run, std::span<const double> values);
  // The requested runs could not be made.
  void give_up(const Failure& failure);
  // Whether the judgement rests on eager giving the same again.
  bool needs_second_eager_run() const;
  // Discounts what also differs between two eager runs. True if that was a tensor's values.
  bool discount(const Observations& eager_again);

  Judgement judgement() const;
  // Whether another compiled run, of the same eager one, still shows the divergence that
  // `judgement` reports. It needs no further shadow runs, and so says nothing of other values.
  Judgement retest(const Observations& other) const;

  bool has_python_differences() const;
  // A tensor that eager rounded to a narrower dtype on its way, and compiled did not.
  struct SkippedCast {
    size_t step;
    std::string label;
    DType dtype;
  };
  std::optional<SkippedCast> skipped_cast() const;

 private:
  // A tensor whose bits differ.
  struct Difference {
    size_t step;
    const TensorObservation* eager;
    const TensorObservation* compiled;
    Envelope envelope;
    std::optional<Assessment> assessment = {};
    bool unrepeatable = false;
    // An op on the way to it that the runs could not follow.
    std::string unfollowed = {};

    bool is_outside() const {
      return assessment && assessment->finding != Assessment::Finding::kInside;
    }
    bool needs_more_runs() const {
      return unfollowed.empty() && (is_outside() || (assessment && assessment->is_ill_conditioned));
    }
    // Such a value may be a time or a process id, so it is left out if eager does not repeat it.
    bool is_incidental() const { return eager->role == Role::kLeftover || eager->is_python(); }
    // Inside, but only because eager is far from the truth too.
    bool leans_on_eager() const {
      return assessment && !is_outside() && eager->role != Role::kLeftover &&
             !envelope.explains_distance(*compiled->array);
    }
  };

  void walk_steps();
  Assessment assess(const Difference& difference, const Array& candidate) const;
  Figures figures_of(const Difference& difference) const;
  Judgement unnamed_judgement() const;
  Judgement divergence_in(const Difference& difference) const;
  std::optional<Judgement> judge_invalid() const;
  std::optional<Judgement> judge_outside() const;
  std::optional<Judgement> judge_uncompiled() const;
  Judgement judge_inside() const;

  const Observations& eager_;
  const Observations& compiled_;
  Sides sides_;
  std::vector<Difference> differences_;
  // What ended the walk through the steps, if not their end.
  std::optional<Judgement> stop_;
  std::optional<Failure> shadow_failure_;
  size_t tensors_compared_ = 0;
  size_t differing_elements_ = 0;
};

}  // namespace gradiff
