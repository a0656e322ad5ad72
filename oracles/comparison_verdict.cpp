// The members of `Comparison` that turn the collected evidence into a verdict and its reason.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "oracles/comparison.h"
#include "oracles/outcome.h"
#include "oracles/structure.h"
#include "support/text.h"

namespace gradiff {
namespace {

using Fit = Assessment::Fit;

std::string how_it_is_outside(Fit fit, const Figures& figures, const Sides& sides) {
  if (!figures.eager_text.empty()) {
    return fmt::format("is {} {}, but {} {}", figures.eager_text, sides.in_eager(),
                       figures.compiled_text, sides.when_compiled());
  }
  switch (fit) {
    case Fit::kNonFinite:
      return fmt::format("is {:.6g} at {} {}, where {} has {:.6g}", figures.compiled,
                         to_string(figures.index), sides.when_compiled(), sides.eager,
                         figures.eager);
    case Fit::kBiased:
      return "is scaled by more than rounding explains";
    case Fit::kNoisy:
      return "is less precise than rounding explains";
    case Fit::kNarrowed:
      return fmt::format("is rounded to {} {}, but not {}",
                         torch_name(figures.compiled_grid.value()), sides.when_compiled(),
                         sides.in_eager());
    default:
      return fmt::format(
          "is outside the rounding envelope in {} of {}", figures.outside,
          counted(figures.elements, figures.is_sampled ? "sampled element" : "element"));
  }
}

Judgement divergence_in(const Difference& difference, const Sides& sides) {
  const TensorObservation& tensor = *difference.eager;
  const Assessment& assessment = difference.assessment.value();
  const bool is_gradient = tensor.role == Role::kGradient;
  const Symptom::Type type =
      assessment.fit == Fit::kNonFinite ? Symptom::Type::kNonFinite : Symptom::Type::kWrongValues;
  Divergence divergence{is_gradient ? DivergenceKind::kGradient : DivergenceKind::kValue,
                        {type, is_gradient},
                        tensor.label,
                        tensor.line,
                        assessment.witness};
  if (tensor.role == Role::kState) {
    divergence.kind = DivergenceKind::kState;
    divergence.symptom = {Symptom::Type::kWrongPythonState};
  }
  const Figures figures = difference.figures();
  return {Verdict::kDiverge,
          fmt::format("{}{} {}", tensor.label, at_line(tensor.line),
                      how_it_is_outside(assessment.fit, figures, sides)),
          std::move(divergence), figures};
}

}  // namespace

Judgement Comparison::judgement() const {
  Judgement judgement = judgement_without_sides();
  judgement.sides = sides_;
  judgement.calls_with_graph = compiled_.calls - compiled_.calls_without_graph;
  judgement.calls_without_graph = compiled_.calls_without_graph;
  return judgement;
}

Judgement Comparison::judgement_without_sides() const {
  if (auto invalid = judge_invalid()) return *std::move(invalid);
  std::optional<Judgement> outside = judge_outside();
  if (outside && outside->diverges()) return *std::move(outside);
  if (early_judgement_ && early_judgement_->diverges()) return *early_judgement_;
  if (outside) return *std::move(outside);
  if (float64_failure_)
    return inconclusive("the values differ, and the float64 run failed: " +
                        describe(*float64_failure_));
  if (early_judgement_) return *early_judgement_;
  if (auto uncompiled = judge_uncompiled()) return *std::move(uncompiled);
  return judge_inside();
}

std::optional<Judgement> Comparison::judgement_without_values() const {
  if (auto invalid = judge_invalid()) return invalid;
  return early_judgement_ ? early_judgement_ : judge_uncompiled();
}

std::string Comparison::rounding_in_words() const {
  const auto left_out =
      static_cast<size_t>(std::ranges::count_if(differences_, &Difference::unrepeatable));
  const size_t count = differences_.size() - left_out;
  const size_t compared = tensors_compared_ - left_out;
  const std::string aside =
      left_out == 0 ? "" : fmt::format(" (leaving out {} that eager does not repeat)", left_out);
  if (count == 0) return fmt::format("no observed value differs, of {}{}", compared, aside);
  return fmt::format("{} of {} differ{}, by no more than rounding explains{}", count,
                     counted(compared, "observed value"), count == 1 ? "s" : "", aside);
}

Judgement Comparison::retest(const Observations& other) const {
  Judgement original = judgement();
  const Comparison without_float64(eager_, other);
  const std::string label = original.divergence.value().label;
  for (const Difference& known : differences_) {
    if (!original.figures || known.eager->label != label) continue;
    const TensorObservation* tensor =
        known.step < other.steps.size() ? find_tensor(other.steps[known.step], label) : nullptr;
    if (tensor == nullptr || !tensor->array || tensor->array->type != known.eager->array->type)
      break;
    const bool is_inside = assess(known, *tensor->array).fit == Fit::kInside;
    if (!is_inside) return original;
    return without_float64.judge_uncompiled().value_or(
        Judgement{Verdict::kRounding, label + " is inside the envelope"});
  }
  if (without_float64.early_judgement_) return *without_float64.early_judgement_;
  if (other.steps.size() < std::min(eager_.steps.size(), compiled_.steps.size()))
    return inconclusive("the script's own check ends that run earlier");
  return without_float64.judge_uncompiled().value_or(
      Judgement{Verdict::kRounding, "only values may differ"});
}

std::optional<Judgement> Comparison::judge_invalid() const {
  const bool both_fail = eager_.failure() && compiled_.failure() && !early_judgement_;
  if (!both_fail || (tensors_compared_ > 0 && eager_.calls > 0)) return std::nullopt;
  return Judgement{Verdict::kInvalid,
                   fmt::format("{} and {} both fail{}: {}", sides_.eager, sides_.compiled,
                               at_line(eager_.failure()->line), describe(*eager_.failure()))};
}

std::optional<Judgement> Comparison::judge_outside() const {
  std::optional<Judgement> unfollowed;
  const bool stopped_early = plan_.enough_when_clear && has_large_error();
  for (const Difference& difference : differences_) {
    const TensorObservation& tensor = *difference.eager;
    // A tensor that is only a little outside might have come inside with the runs that were saved.
    if (stopped_early && !difference.is_far_outside()) continue;
    const std::string subject = tensor.label + at_line(tensor.line);
    if (difference.unrepeatable) {
      if (difference.is_incidental()) continue;
      return inconclusive(
          fmt::format("{} differs between two {} runs, so there is nothing to compare with",
                      subject, sides_.eager));
    }
    if (!difference.is_outside()) continue;
    // If the two runs leave the random generator in different states, a difference in forward
    // results is inconclusive, because compiled code may draw random numbers in another order.
    // Gradients are still judged, because a backward pass must reuse the numbers that its forward
    // pass drew.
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
      unfollowed->figures = difference.figures();
    } else if (!float64_failure_ || difference.envelope.runs() >= plan_.rounds.back()) {
      return divergence_in(difference, sides_);
    }
  }
  return unfollowed;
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
  const auto is_doubtful = [](const Difference& each) {
    return each.eager->role != Role::kLeftover &&
           (each.assessment->too_wide || each.is_not_reproduced());
  };
  const auto rank = [&](const Difference& each) {
    const Figures& figures = each.assessment->figures;
    return std::tuple(is_doubtful(each), !each.is_incidental(), figures.eager_is_far,
                      is_float(figures.dtype), figures.largest_difference);
  };
  for (const Difference& difference : differences_) {
    if (difference.unrepeatable) continue;
    if (!difference.assessment) return inconclusive("the values differ, and were not judged");
    if (shown == nullptr || rank(difference) > rank(*shown)) shown = &difference;
  }
  if (shown == nullptr) return {Verdict::kAgree, rounding_in_words()};
  Judgement judgement{Verdict::kRounding, rounding_in_words(), {}, shown->figures()};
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
