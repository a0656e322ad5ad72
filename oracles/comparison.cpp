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

std::string how_it_is_outside(Finding finding, const Figures& figures, const Sides& sides) {
  if (!figures.eager_text.empty()) {
    return fmt::format("is {} {}, but {} {}", figures.eager_text, sides.in_eager(),
                       figures.compiled_text, sides.when_compiled());
  }
  switch (finding) {
    case Finding::kNonFinite:
      return fmt::format("is {:.6g} at {} {}, where {} has {:.6g}", figures.compiled,
                         to_string(figures.index), sides.when_compiled(), sides.eager,
                         figures.eager);
    case Finding::kBiased:
      return "is scaled by more than rounding explains";
    case Finding::kNoisy:
      return "is less precise than rounding explains";
    case Finding::kNarrowed:
      return fmt::format("is rounded to {} {}, but not {}",
                         torch_name(figures.compiled_grid.value()), sides.when_compiled(),
                         sides.in_eager());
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

// Both sides are far from runs that hardly differ from each other, so those computed something
// else.
constexpr auto kIsNotReproduced = [](const auto& difference) {
  constexpr double kFar = 0.01;
  const Figures& figures = difference.assessment->figures;
  const double error = std::min(figures.eager_error, figures.compiled_error);
  return is_float(figures.dtype) && error > kFar && figures.spread < kFar * error &&
         difference.leans_on_eager();
};

bool fails_own_check(const Step& step) { return step.failure && step.failure->own_check; }

Judgement inconclusive(std::string reason) { return {Verdict::kInconclusive, std::move(reason)}; }

}  // namespace

Comparison::Comparison(const Observations& eager, const Observations& compiled)
    : eager_(eager), compiled_(compiled) {
  if (!eager.side_name.empty()) sides_.eager = eager.side_name;
  if (!compiled.side_name.empty()) sides_.compiled = compiled.side_name;
  walk_steps();
}

void Comparison::walk_steps() {
  for (size_t i = 0; i < std::min(eager_.steps.size(), compiled_.steps.size()); ++i) {
    const Step& eager = eager_.steps[i];
    const Step& compiled = compiled_.steps[i];
    const bool is_last = i + 1 == eager_.steps.size() || i + 1 == compiled_.steps.size();
    // A program has one step and no checks of its own.
    stop_ = compare_outcomes(eager, compiled, is_last && i > 0, sides_);
    if (!stop_ && eager.label != compiled.label) {
      // What that means is for the caller to find out, who can run the script again.
      if (is_last && (fails_own_check(eager) || fails_own_check(compiled))) return;
      stop_ = inconclusive(
          fmt::format("the runs take different paths: eager goes on to {}, compiled to {}",
                      eager.label, compiled.label));
    }
    if (!stop_) stop_ = compare_structure(eager, compiled, sides_);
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

std::optional<Float64Request> Comparison::next_request() {
  if (shadow_failure_) return std::nullopt;
  std::optional<Float64Request> request;
  size_t step = 0;
  for (Difference& difference : differences_) {
    const int runs = difference.envelope.runs();
    if (runs > 0 && !difference.assessment) {
      difference.assessment = assess(difference, *difference.compiled->array);
    }
    if (difference.unrepeatable) continue;
    if (runs > 0 && !difference.needs_more_runs()) continue;
    // One tensor that stays outside is enough.
    if (runs >= kRounds.back() && difference.is_outside()) break;
    if (runs >= kRounds.back()) continue;
    if (!request) {
      request = {runs, *std::ranges::upper_bound(kRounds, runs), {}};
      request->on_unfollowed = [this](const std::string& label, const std::string& op) {
        for (Difference& each : differences_) {
          if (each.eager->label == label) each.unfollowed = op;
        }
      };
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
  return judgement().diverges() || has_python_differences() ||
         std::ranges::any_of(differences_, &Difference::leans_on_eager) ||
         std::ranges::any_of(differences_, kIsSwamped);
}

bool Comparison::discount(const Observations& eager_again) {
  bool discounted = false;
  for (Difference& difference : differences_) {
    if (difference.unrepeatable || !(difference.is_outside() || difference.eager->is_python() ||
                                     difference.leans_on_eager() || kIsSwamped(difference)))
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
      difference.unrepeatable = difference.eager->is_python() || kIsSwamped(difference) ||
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

bool Comparison::has_python_differences() const {
  return std::ranges::any_of(differences_, [](const Difference& each) {
    return each.eager->is_python() && !each.unrepeatable;
  });
}

std::optional<Comparison::SkippedCast> Comparison::skipped_cast() const {
  // Values that happen to be round, such as 0 and 1, are no sign of a cast.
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

Figures Comparison::figures_of(const Difference& difference) const {
  Figures figures = difference.assessment.value().figures;
  figures.label = difference.eager->label;
  figures.eager_text = difference.eager->text;
  figures.compiled_text = difference.compiled->text;
  return figures;
}

Judgement Comparison::judgement() const {
  Judgement judgement = unnamed_judgement();
  judgement.sides = sides_;
  return judgement;
}

Judgement Comparison::unnamed_judgement() const {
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
  if (other.steps.size() < std::min(eager_.steps.size(), compiled_.steps.size()))
    return inconclusive("the script's own check ends that run earlier");
  return unshadowed.judge_uncompiled().value_or(
      Judgement{Verdict::kRounding, "only values may differ"});
}

std::optional<Judgement> Comparison::judge_invalid() const {
  const bool both_fail = eager_.failure() && compiled_.failure() && !stop_;
  if (!both_fail || (tensors_compared_ > 0 && eager_.calls > 0)) return std::nullopt;
  return Judgement{Verdict::kInvalid,
                   fmt::format("{} and {} both fail{}: {}", sides_.eager, sides_.compiled,
                               at_line(eager_.failure()->line), describe(*eager_.failure()))};
}

std::optional<Judgement> Comparison::judge_outside() const {
  std::optional<Judgement> unfollowed;
  for (const Difference& difference : differences_) {
    const TensorObservation& tensor = *difference.eager;
    const std::string subject = tensor.label + at_line(tensor.line);
    if (difference.unrepeatable) {
      if (difference.is_incidental()) continue;
      return inconclusive(
          fmt::format("{} differs between two {} runs, so there is nothing to compare with",
                      subject, sides_.eager));
    }
    if (!difference.is_outside()) continue;
    // What a backward draws is part of the gradient, but a forward may draw in any order.
    if (tensor.role != Role::kGradient && tensor.role != Role::kLeftover &&
        eager_.steps[difference.step].random_state !=
            compiled_.steps[difference.step].random_state) {
      return inconclusive(fmt::format("{} differs, but the {} code drew other random numbers",
                                      subject, sides_.compiled));
    }
    if (!difference.unfollowed.empty()) {
      if (unfollowed) continue;
      unfollowed = inconclusive(fmt::format(
          "{} differs, and whether rounding explains that is unknown: the float64 runs cannot "
          "follow {}",
          subject, difference.unfollowed));
      unfollowed->figures = figures_of(difference);
    } else if (!shadow_failure_ || difference.envelope.runs() >= kRounds.back()) {
      return divergence_in(difference);
    }
  }
  return unfollowed;
}

Judgement Comparison::divergence_in(const Difference& difference) const {
  const TensorObservation& tensor = *difference.eager;
  const Assessment& assessment = difference.assessment.value();
  const bool is_gradient = tensor.role == Role::kGradient;
  Divergence divergence{
      is_gradient ? DivergenceKind::kGradient : DivergenceKind::kValue,
      fmt::format(
          "{} {}",
          assessment.finding == Finding::kNonFinite ? "NaN or infinity differs in a" : "wrong",
          is_gradient ? "gradient" : "value"),
      tensor.label, tensor.line, assessment.witness};
  if (tensor.role == Role::kState) {
    divergence.kind = DivergenceKind::kState;
    divergence.symptom = "wrong Python state";
  }
  const Figures figures = figures_of(difference);
  return {Verdict::kDiverge,
          fmt::format("{}{} {}", tensor.label, at_line(tensor.line),
                      how_it_is_outside(assessment.finding, figures, sides_)),
          std::move(divergence), figures};
}

std::optional<Judgement> Comparison::judge_uncompiled() const {
  const std::string why = compiled_.why_uncompiled.empty() ? "" : ": " + compiled_.why_uncompiled;
  if (compiled_.calls == 0 && compiled_.graphs_built == 0)
    return Judgement{Verdict::kNotCompiled, "nothing that went through torch.compile was called"};
  if (compiled_.calls_without_graph == 0 && !compiled_.hit_recompile_limit) return std::nullopt;
  if (compiled_.calls_without_graph == 0)
    return Judgement{Verdict::kNotCompiled, "part of the code ran in eager" + why};
  const auto first = std::ranges::find(compiled_.steps, false, &Step::ran_graph);
  return Judgement{
      Verdict::kNotCompiled,
      fmt::format(
          "{} of {} ran no compiled graph{}{}", compiled_.calls_without_graph,
          counted(compiled_.calls, "compiled call"),
          first == compiled_.steps.end() ? "" : ", first " + first->label + at_line(first->line),
          why)};
}

Judgement Comparison::judge_inside() const {
  const Difference* shown = nullptr;
  size_t count = 0;
  size_t left_out = 0;
  const auto is_doubtful = [](const Difference& each) {
    return each.eager->role != Role::kLeftover &&
           (each.assessment->too_wide || kIsNotReproduced(each));
  };
  const auto rank = [&](const Difference& each) {
    const Figures& figures = each.assessment->figures;
    return std::tuple(is_doubtful(each), !each.is_incidental(), figures.eager_is_far,
                      is_float(figures.dtype), figures.largest_difference);
  };
  for (const Difference& difference : differences_) {
    left_out += difference.unrepeatable ? 1 : 0;
    if (difference.unrepeatable) continue;
    if (!difference.assessment) return inconclusive("the values differ, and were not judged");
    ++count;
    if (shown == nullptr || rank(difference) > rank(*shown)) shown = &difference;
  }
  const size_t compared = tensors_compared_ - left_out;
  const std::string aside =
      left_out == 0 ? "" : fmt::format(" (leaving out {} that eager does not repeat)", left_out);
  if (shown == nullptr)
    return {Verdict::kAgree, fmt::format("no observed value differs, of {}{}", compared, aside)};
  Judgement judgement{
      Verdict::kRounding,
      fmt::format("{} of {} differ{}, by no more than rounding explains{}", count,
                  counted(compared, "observed value"), count == 1 ? "s" : "", aside),
      {},
      figures_of(*shown)};
  if (!is_doubtful(*shown)) return judgement;
  judgement.verdict = Verdict::kInconclusive;
  judgement.reason =
      shown->eager->label + at_line(shown->eager->line) +
      (shown->assessment->too_wide
           ? " differs widely, but the problem is ill-conditioned: rounding alone changes it as "
             "much, so the difference proves nothing"
           : " differs, and the float64 runs reproduce neither side, as when a kernel overflows "
             "inside or code outside PyTorch's "
             "ops writes to a tensor");
  return judgement;
}

}  // namespace gradiff
