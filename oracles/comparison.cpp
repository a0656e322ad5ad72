#include "oracles/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "oracles/outcome.h"
#include "oracles/structure.h"
#include "support/text.h"

namespace gradiff {
namespace {

using Finding = Assessment::Finding;

// Runs in all, the truth included, after each round.
constexpr std::array kRounds{9, 33, 129};

bool equal_values(const Array& a, const Array& b) {
  if (a.bytes == b.bytes) return true;
  if (!is_float(a.type.dtype)) return false;
  // The sign of a zero and the bits of a NaN are not kept by every honest kernel.
  for (size_t i = 0; i < a.size(); ++i) {
    const double left = a[i];
    const double right = b[i];
    if (left != right && (left == left || right == right)) return false;
  }
  return true;
}

std::string how_it_is_outside(const Assessment& assessment) {
  const Figures& figures = assessment.figures;
  switch (assessment.finding) {
    case Finding::kNonFinite:
      return fmt::format("is {:.6g} at {} when compiled, where eager has {:.6g}", figures.compiled,
                         to_string(figures.index), figures.eager);
    case Finding::kBiased:
      return "is scaled by more than rounding explains";
    case Finding::kNoisy:
      return "is less precise than rounding explains";
    default:
      return fmt::format("is outside the rounding envelope in {} of {}", figures.outside,
                         counted(figures.elements, "element"));
  }
}

// Among a whole model's elements, some are outside an envelope of eight runs by chance, and longer
// rounds would take hours to show that. The chance of an excess falls with its eighth power.
double excess_by_chance(size_t elements) {
  constexpr size_t kFewestInModel = size_t{1} << 20U;
  return elements < kFewestInModel ? 1 : std::pow(static_cast<double>(elements) / 100, 1.0 / 8);
}

// Rounding can do this, but so can inputs that change from run to run, and then the float64 runs'
// spread means nothing.
constexpr auto kIsSwamped = [](const auto& difference) {
  return difference.assessment && difference.eager->role != Role::kLeftover &&
         difference.assessment->figures.eager_error > 0.1;
};

Judgement inconclusive(std::string reason) { return {Verdict::kInconclusive, std::move(reason)}; }

}  // namespace

Comparison::Comparison(const Observations& eager, const Observations& compiled)
    : eager_(eager), compiled_(compiled) {
  walk_steps();
}

void Comparison::walk_steps() {
  for (size_t i = 0; i < std::min(eager_.steps.size(), compiled_.steps.size()); ++i) {
    const Step& eager = eager_.steps[i];
    const Step& compiled = compiled_.steps[i];
    const bool is_last = i + 1 == eager_.steps.size() || i + 1 == compiled_.steps.size();
    // A program has one step and no checks of its own.
    stop_ = compare_outcomes(eager, compiled, is_last && i > 0);
    if (!stop_ && eager.label != compiled.label) {
      stop_ = inconclusive(
          compiled.failure
              ? fmt::format(
                    "the script's own check{} stops the compiled run before {}, and what came "
                    "earlier differs only by rounding",
                    at_line(compiled.failure->line), eager.label)
              : fmt::format("the runs take different paths: eager goes on to {}, compiled to {}",
                            eager.label, compiled.label));
    }
    if (!stop_) stop_ = compare_structure(eager, compiled);
    if (stop_) return;
    for (const TensorObservation& tensor : eager.tensors) {
      const TensorObservation* other = find_tensor(compiled, tensor.label);
      if (other == nullptr || !tensor.array) continue;
      ++tensors_compared_;
      if (equal_values(*tensor.array, *other->array)) continue;
      differences_.push_back({i, &tensor, other, Envelope(*tensor.array)});
      differing_elements_ += tensor.array->size();
    }
  }
}

Assessment Comparison::assess(const Difference& difference, const Array& candidate) const {
  return difference.envelope.assess(candidate, excess_by_chance(differing_elements_));
}

std::optional<ShadowRequest> Comparison::next_request() {
  if (shadow_failure_) return std::nullopt;
  std::optional<ShadowRequest> request;
  size_t step = 0;
  for (Difference& difference : differences_) {
    const int runs = difference.envelope.runs();
    if (runs > 0 && !difference.assessment) {
      difference.assessment = assess(difference, *difference.compiled->array);
    }
    if (difference.unrepeatable || (runs > 0 && !difference.is_outside())) continue;
    // One tensor that stays outside is enough.
    if (runs >= kRounds.back()) break;
    if (!request) {
      request = {runs, *std::ranges::upper_bound(kRounds, runs), {}};
      step = difference.step;
    }
    // The long rounds stop at the first step in doubt, which in a long script saves the most.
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

void Comparison::give_up(const Failure& failure) { shadow_failure_ = failure; }

bool Comparison::needs_second_eager_run() const {
  return judgement().diverges() || std::ranges::any_of(differences_, &Difference::leans_on_eager) ||
         std::ranges::any_of(differences_, kIsSwamped);
}

bool Comparison::discount(const Observations& eager_again) {
  bool discounted = false;
  for (Difference& difference : differences_) {
    if (difference.unrepeatable ||
        !(difference.is_outside() || difference.leans_on_eager() || kIsSwamped(difference)))
      continue;
    const Array& first = *difference.eager->array;
    const TensorObservation* second =
        difference.step < eager_again.steps.size()
            ? find_tensor(eager_again.steps[difference.step], difference.eager->label)
            : nullptr;
    if (second == nullptr || !second->array || second->array->type != first.type) {
      difference.unrepeatable = true;
    } else if (!equal_values(first, *second->array)) {
      // Atomic adds on a GPU differ from run to run too, but within the envelope.
      difference.unrepeatable = kIsSwamped(difference) ||
                                assess(difference, *second->array).finding != Finding::kInside ||
                                !difference.envelope.explains_distance(*second->array);
    }
    discounted = discounted || difference.unrepeatable;
  }
  if (stop_ && stop_->diverges()) {
    const Comparison with_itself(eager_, eager_again);
    if (with_itself.stop_)
      stop_ = inconclusive("two eager runs already differ in more than their values");
  }
  return discounted;
}

Judgement Comparison::judgement() const {
  if (auto invalid = judge_invalid()) return *std::move(invalid);
  std::optional<Judgement> outside = judge_outside();
  if (outside && outside->diverges()) return *std::move(outside);
  if (stop_ && stop_->diverges()) return *stop_;
  if (outside) return *std::move(outside);
  if (shadow_failure_)
    return inconclusive("the values differ, and the float64 run failed: " +
                        describe(*shadow_failure_));
  if (stop_) return *stop_;
  if (auto uncompiled = judge_uncompiled()) return *std::move(uncompiled);
  return judge_inside();
}

Judgement Comparison::retest(const Observations& other) const {
  Judgement original = judgement();
  const Comparison unshadowed(eager_, other);
  const std::string label = original.divergence.value().label;
  for (const Difference& known : differences_) {
    if (!original.figures || known.eager->label != label) continue;
    const TensorObservation* tensor =
        known.step < other.steps.size() ? find_tensor(other.steps[known.step], label) : nullptr;
    if (tensor == nullptr || !tensor->array || tensor->array->type != known.eager->array->type)
      break;
    const bool is_inside = assess(known, *tensor->array).finding == Finding::kInside;
    if (!is_inside) return original;
    return unshadowed.judge_uncompiled().value_or(
        Judgement{Verdict::kRounding, label + " is inside the envelope"});
  }
  if (unshadowed.stop_) return *unshadowed.stop_;
  return unshadowed.judge_uncompiled().value_or(
      Judgement{Verdict::kRounding, "only values may differ"});
}

std::optional<Judgement> Comparison::judge_invalid() const {
  const bool both_fail = eager_.failure() && compiled_.failure() && !stop_;
  if (!both_fail || (tensors_compared_ > 0 && eager_.calls > 0)) return std::nullopt;
  return Judgement{Verdict::kInvalid,
                   fmt::format("eager and compiled both fail{}: {}",
                               at_line(eager_.failure()->line), describe(*eager_.failure()))};
}

std::optional<Judgement> Comparison::judge_outside() const {
  std::optional<Judgement> doubt;
  for (const Difference& difference : differences_) {
    const bool stays_outside = difference.is_outside() &&
                               (!shadow_failure_ || difference.envelope.runs() >= kRounds.back());
    if (!stays_outside && !difference.unrepeatable) continue;
    const TensorObservation& tensor = *difference.eager;
    const std::string subject = tensor.label + at_line(tensor.line);
    if (difference.unrepeatable) {
      if (tensor.role == Role::kLeftover || doubt) continue;
      doubt = inconclusive(subject +
                           " differs between two eager runs, so there is nothing to compare with");
      continue;
    }
    if (doubt) return doubt;
    // What a backward draws is part of the gradient, but a forward may draw in any order.
    if (tensor.role == Role::kValue && eager_.steps[difference.step].random_state !=
                                           compiled_.steps[difference.step].random_state) {
      return inconclusive(subject + " differs, but the compiled code drew other random numbers");
    }
    const Assessment& assessment = *difference.assessment;
    const bool is_gradient = tensor.role == Role::kGradient;
    const std::string symptom =
        assessment.finding == Finding::kNonFinite ? "NaN or infinity differs in a " : "wrong ";
    Judgement judgement{Verdict::kDiverge, subject + " " + how_it_is_outside(assessment),
                        Divergence{is_gradient ? DivergenceKind::kGradient : DivergenceKind::kValue,
                                   symptom + (is_gradient ? "gradient" : "value"), tensor.label,
                                   tensor.line, assessment.witness},
                        assessment.figures};
    judgement.figures->label = tensor.label;
    return judgement;
  }
  return doubt;
}

std::optional<Judgement> Comparison::judge_uncompiled() const {
  if (compiled_.calls == 0 && compiled_.graphs_built == 0) {
    return Judgement{Verdict::kNotCompiled, "nothing that went through torch.compile was called"};
  }
  if (compiled_.calls_without_graph == 0 && !compiled_.hit_recompile_limit) return std::nullopt;
  const auto first = std::ranges::find(compiled_.steps, false, &Step::ran_graph);
  return Judgement{
      Verdict::kNotCompiled,
      fmt::format(
          "{}{}{}",
          compiled_.calls_without_graph == 0
              ? "part of the code ran in eager"
              : fmt::format("{} of {} ran no compiled graph", compiled_.calls_without_graph,
                            counted(compiled_.calls, "compiled call")),
          first == compiled_.steps.end() ? "" : ", first " + first->label + at_line(first->line),
          compiled_.hit_recompile_limit ? "; Dynamo reached its recompile limit" : "")};
}

Judgement Comparison::judge_inside() const {
  const Difference* shown = nullptr;
  size_t count = 0;
  const auto rank = [](const Difference& each) {
    const bool primary = each.eager->role != Role::kLeftover;
    return std::tuple(primary, primary && each.assessment->too_wide,
                      each.assessment->figures.eager_is_far, each.assessment->excess);
  };
  for (const Difference& difference : differences_) {
    if (difference.unrepeatable) continue;
    if (!difference.assessment) return inconclusive("the values differ, and were not judged");
    ++count;
    if (shown == nullptr || rank(difference) > rank(*shown)) shown = &difference;
  }
  if (shown == nullptr)
    return {Verdict::kAgree, fmt::format("no observed tensor differs, of {}", tensors_compared_)};
  Judgement judgement{
      Verdict::kRounding,
      fmt::format("{} of {} differ{}, by no more than rounding explains", count,
                  counted(tensors_compared_, "observed tensor"), count == 1 ? "s" : ""),
      {},
      shown->assessment->figures};
  judgement.figures->label = shown->eager->label;
  if (std::get<1>(rank(*shown))) {
    judgement.verdict = Verdict::kInconclusive;
    judgement.reason = fmt::format(
        "{}{} is much further from float64 when compiled, but so sensitive to "
        "rounding that this proves nothing",
        shown->eager->label, at_line(shown->eager->line));
  }
  return judgement;
}

}  // namespace gradiff
