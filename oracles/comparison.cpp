#include "oracles/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "oracles/custom_op_fault.h"
#include "oracles/outcome.h"
#include "oracles/structure.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using Fit = Assessment::Fit;

bool equal_values(const Array& a, const Array& b) {
  if (a.bytes == b.bytes) return true;
  if (!is_float(a.type.dtype)) return false;
  // The bytes differ, but 0.0 and -0.0 still count as equal, and so do any two NaNs. Correct
  // kernels need not preserve the sign of a zero or the bits of a NaN.
  for (size_t i = 0; i < a.size(); ++i) {
    const double left = a[i];
    const double right = b[i];
    if (left != right && (left == left || right == right)) return false;
  }
  return true;
}

// Below about a million elements, a rare excess is settled by more float64 runs. Among more, those
// would take hours.
constexpr size_t kFewestElementsInModel = size_t{1} << 20U;

bool fails_own_check(const Step& step) { return step.failure && step.failure->own_check; }

}  // namespace

double excess_by_chance(size_t count) {
  return std::max(1.0, std::pow(static_cast<double>(count) / 100, 1.0 / 8));
}

Comparison::Comparison(const Observations& eager, const Observations& compiled, RunPlan plan)
    : eager_(eager), compiled_(compiled), plan_(std::move(plan)) {
  if (!eager.side_name.empty()) sides_.eager = eager.side_name;
  if (!compiled.side_name.empty()) sides_.compiled = compiled.side_name;
  if (eager.custom_op_fault) {
    early_judgement_ = judge_custom_op(*eager.custom_op_fault);
  } else {
    walk_steps();
  }
}

void Comparison::walk_steps() {
  for (size_t i = 0; i < std::min(eager_.steps.size(), compiled_.steps.size()); ++i) {
    last_step_compared_ = i;
    const Step& eager = eager_.steps[i];
    const Step& compiled = compiled_.steps[i];
    const bool is_last = i + 1 == eager_.steps.size() || i + 1 == compiled_.steps.size();
    // If a user's script fails in the last of several steps, one of the script's own assertions may
    // have failed, and the caller examines that. A generated program has only one step, so its
    // failures are always compared here.
    early_judgement_ = compare_outcomes(eager, compiled, is_last && i > 0, sides_);
    if (!early_judgement_ && eager.label != compiled.label) {
      // If an assertion in the user's script ended one run early, comparing stops here without a
      // verdict. The caller runs the script again to find out why the assertion failed.
      if (is_last && (fails_own_check(eager) || fails_own_check(compiled))) return;
      early_judgement_ = inconclusive(
          fmt::format("the runs take different paths: eager goes on to {}, compiled to {}",
                      eager.label, compiled.label));
    }
    if (!early_judgement_) early_judgement_ = compare_structure(eager, compiled, sides_);
    if (early_judgement_) return;
    for (const TensorObservation& tensor : eager.tensors) {
      const TensorObservation* other = find_tensor(compiled, tensor.label);
      if (other == nullptr || !tensor.array) continue;
      ++tensors_compared_;
      const Sampling* sampling = other->sampling.get();
      const TensorObservation& expected = sampling && sampling->eager ? *sampling->eager : tensor;
      if (equal_values(*expected.array, *other->array)) continue;
      differences_.push_back(
          {i, &expected, other, Envelope(*expected.array, sampling ? sampling->suspects : 0)});
      differing_elements_ += TensorType{tensor.array->type.dtype, tensor.shape()}.numel();
    }
  }
}

void Comparison::extend_plan(const std::vector<int>& rounds) { append(plan_.rounds, rounds); }

bool Comparison::has_large_error() const {
  return std::ranges::any_of(differences_, &Difference::is_far_outside);
}

Assessment Comparison::assess(const Difference& difference, const Array& candidate) const {
  const double chance =
      differing_elements_ < kFewestElementsInModel ? 1 : excess_by_chance(differing_elements_);
  return difference.envelope.assess(candidate, {chance, plan_.is_strict_in_bulk ? 1 : chance});
}

std::optional<Float64Request> Comparison::next_request() {
  if (float64_failure_) return std::nullopt;
  for (Difference& difference : differences_) {
    if (difference.envelope.runs() > 0 && !difference.assessment)
      difference.assessment = assess(difference, *difference.compiled->array);
  }
  const auto is_clear = [&](const Difference& each) {
    return plan_.enough_when_clear && each.envelope.runs() >= *plan_.enough_when_clear &&
           each.is_far_outside();
  };
  if (std::ranges::any_of(differences_, is_clear)) return std::nullopt;
  std::optional<Float64Request> request;
  size_t step = 0;
  for (Difference& difference : differences_) {
    const int runs = difference.envelope.runs();
    if (difference.unrepeatable) continue;
    if (runs > 0 && !difference.needs_more_runs()) continue;
    // If a tensor is still outside its envelope after the most float64 runs that are ever made, the
    // divergence is proven, and later tensors need no more runs.
    if (runs >= plan_.rounds.back() && difference.is_outside()) break;
    if (runs >= plan_.rounds.back()) continue;
    if (!request) {
      request = {runs, *std::ranges::upper_bound(plan_.rounds, runs), {}};
      request->on_unfollowed = [this](const std::string& label, const std::string& op) {
        for (Difference& each : differences_) {
          if (each.eager->label == label) each.unfollowed = op;
        }
      };
      step = difference.step;
    }
    // The first request for float64 runs covers every tensor that differs. Later requests cover
    // only the earliest step (compiled call or backward) with an undecided tensor, so that the rest
    // of a long script need not run again.
    if (runs == request->first_run && (runs == 0 || difference.step == step)) {
      request->labels.push_back(difference.eager->label);
    }
  }
  return request;
}

void Comparison::fold(const std::string& label, int run, std::span<const double> values) {
  for (Difference& difference : differences_) {
    if (difference.eager->label != label || difference.envelope.runs() != run) continue;
    difference.assessment.reset();
    if (!difference.envelope.add_run(values))
      give_up({.message = label + " has another shape there"});
  }
}

void Comparison::give_up(const Failure& failure) { float64_failure_ = failure; }

bool Comparison::needs_second_eager_run() const {
  if (eager_.custom_op_fault) return false;
  return judgement().diverges() || has_python_differences() ||
         std::ranges::any_of(differences_, &Difference::is_excused_by_eager_error) ||
         std::ranges::any_of(differences_, &Difference::has_large_eager_error);
}

bool Comparison::discount(const Observations& eager_again) {
  bool discounted = false;
  for (Difference& difference : differences_) {
    if (difference.unrepeatable ||
        !(difference.is_outside() || difference.eager->is_python() ||
          difference.is_excused_by_eager_error() || difference.has_large_eager_error()))
      continue;
    const Array& first = *difference.eager->array;
    const TensorObservation* second =
        difference.step < eager_again.steps.size()
            ? find_tensor(eager_again.steps[difference.step], difference.eager->label)
            : nullptr;
    if (second == nullptr || !second->array || second->array->type != first.type) {
      difference.unrepeatable = true;
    } else if (!equal_values(first, *second->array)) {
      // The two eager runs differ. A GPU's atomic adds cause small differences of that kind, so a
      // tensor is set aside as unrepeatable only if rounding cannot explain the difference.
      difference.unrepeatable = difference.eager->is_python() ||
                                difference.has_large_eager_error() ||
                                assess(difference, *second->array).fit != Fit::kInside ||
                                !difference.envelope.explains_distance(*second->array);
    }
    discounted = discounted || difference.unrepeatable;
  }
  if (early_judgement_ && early_judgement_->diverges()) {
    const Comparison with_itself(eager_, eager_again);
    if (with_itself.early_judgement_)
      early_judgement_ = inconclusive("two eager runs already differ in more than their values");
  }
  return discounted;
}

size_t Comparison::step_of(const Divergence& divergence) const {
  const auto found = std::ranges::find(differences_, divergence.label,
                                       [](const Difference& each) { return each.eager->label; });
  return found == differences_.end() ? last_step_compared_ : found->step;
}

bool Comparison::has_python_differences() const {
  return std::ranges::any_of(differences_, [](const Difference& each) {
    return each.eager->is_python() && !each.unrepeatable;
  });
}

std::optional<Comparison::SkippedCast> Comparison::skipped_cast() const {
  // Eager's values may fit a narrower dtype by accident, as 0 and 1 do. So eager is taken to have
  // cast a tensor only if its error is also more than this many epsilons of the tensor's own dtype.
  constexpr double kEpsilonsOfOwnRounding = 16;
  for (const Difference& each : differences_) {
    if (!each.assessment || each.is_incidental()) continue;
    const Figures& figures = each.assessment->figures;
    const std::optional<DType> grid = narrower_grid(*each.eager->array, *each.compiled->array);
    if (grid && figures.eager_error > kEpsilonsOfOwnRounding * epsilon(figures.dtype))
      return SkippedCast{each.step, each.eager->label, *grid};
  }
  return std::nullopt;
}

}  // namespace gradiff
