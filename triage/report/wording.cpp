#include "triage/report/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/containers.h"
#include "support/text.h"
#include "triage/identify/compiler_parts.h"

namespace gradiff {
namespace {

std::string distances(const Figures& figures, const Sides& sides) {
  if (!std::isfinite(figures.eager_error) || !std::isfinite(figures.compiled_error))
    return fmt::format(" In float64, {} is all zeros.", figures.label);
  if (figures.eager_error == 0 && figures.compiled_error == 0) return "";
  return fmt::format(
      " Against float64, it is off by {:.1e} {} and by {:.1e} {} (relative to its norm; {}'s "
      "epsilon is {:.1e}).",
      figures.eager_error, sides.in_eager(), figures.compiled_error, sides.when_compiled(),
      torch_name(figures.dtype), epsilon(figures.dtype));
}

// Returns a sentence saying that the compiled values have only the precision of a narrower dtype,
// if they fit that dtype and their error is about the size of its rounding. Otherwise returns "".
std::string lost_precision(const Figures& figures, const Sides& sides) {
  constexpr double kEpsilonsOfRounding = 100;
  if (!figures.compiled_grid ||
      figures.compiled_error > kEpsilonsOfRounding * epsilon(*figures.compiled_grid) ||
      figures.compiled_error >= 0.5 ||
      figures.compiled_error < epsilon(*figures.compiled_grid) / kEpsilonsOfRounding) {
    return "";
  }
  return fmt::format(" The {} values have {} precision where {}'s have {}.", sides.compiled,
                     torch_name(*figures.compiled_grid), sides.eager, torch_name(figures.dtype));
}

// Returns a phrase such as "at [2, 0], eager gives 1.5 and compiled 1.25".
std::string both_values(const Figures& figures, const Sides& sides) {
  const auto shown = [&](const std::string& text, double number) {
    if (!text.empty()) return text;
    const bool needs_all_digits = figures.dtype == DType::kF64 || !is_float(figures.dtype);
    return needs_all_digits ? fmt::format("{}", number) : fmt::format("{:.8g}", number);
  };
  return fmt::format("{}{} gives {} and {} {}",
                     figures.index.empty() ? "" : fmt::format("at {}, ", to_string(figures.index)),
                     sides.eager, shown(figures.eager_text, figures.eager), sides.compiled,
                     shown(figures.compiled_text, figures.compiled));
}

std::string in_float64(const Figures& figures) {
  if (!is_float(figures.dtype)) return "";
  return fmt::format(" Float64 gives {:.8g} there{}.", figures.truth,
                     figures.width == 0
                         ? ""
                         : fmt::format(", and rounding moves it by up to {:.1e}", figures.width));
}

std::string numbers_of_divergence(const Figures& figures, const Sides& sides) {
  // For a Python value, the verdict's reason already shows the eager and the compiled value.
  if (!figures.eager_text.empty()) return in_float64(figures);
  // For a wrong NaN or infinity, the text counts the affected elements. The usual error norms would
  // say nothing, because they skip non-finite elements.
  if (!std::isfinite(figures.eager) || !std::isfinite(figures.compiled)) {
    return fmt::format(
        " Float64 gives {:.8g} there. In all, this affects {} of {}.", figures.truth,
        figures.outside,
        counted(figures.elements, figures.is_sampled ? "sampled element" : "element"));
  }
  std::string values = fmt::format(" In {}, {}.", figures.label, both_values(figures, sides));
  if (!is_float(figures.dtype)) return values;
  return values + in_float64(figures) + distances(figures, sides) + lost_precision(figures, sides);
}

std::string why_it_is_harmless(const Figures& figures, const Sides& sides) {
  if (!is_float(figures.dtype)) return " It is not the same in all the float64 runs either.";
  if (figures.width == 0) {
    return " Rounding alone decides whether that element is finite: the problem is "
           "ill-conditioned, "
           "or on the edge of overflow.";
  }
  std::string text = distances(figures, sides);
  constexpr double kNearZero = 100;
  constexpr double kLargestUsefulError = 0.1;
  if (figures.spread > kLargestUsefulError ||
      std::min(figures.eager_error, figures.compiled_error) > kLargestUsefulError) {
    return text +
           " The problem is ill-conditioned: rounding swamps this tensor, so an error in it could "
           "not be seen.";
  }
  if (figures.largest_relative_difference == 0) return text;
  const bool only_near_zero = figures.largest_relative_difference >
                              kNearZero * (figures.eager_error + figures.compiled_error);
  return fmt::format("{} The largest relative difference is {:.1e}{}.", text,
                     figures.largest_relative_difference,
                     only_near_zero ? ", at an element near zero" : "");
}

std::string numbers_of_difference(const Judgement& judgement) {
  const Figures& figures = judgement.figures.value();
  const Sides& sides = judgement.sides;
  const bool has_size = is_float(figures.dtype) && std::isfinite(figures.eager - figures.compiled);
  // If elements are outside the envelope but the verdict is inconclusive, the float64 runs could
  // not model this tensor. Their value would mislead, so only the eager and compiled values are
  // shown.
  if (figures.outside > 0 && !judgement.agrees())
    return fmt::format(" In {}, {}.", figures.label, both_values(figures, sides));
  std::string text = fmt::format(
      " The largest difference is {}in {}: {}.",
      has_size ? fmt::format("{:.1e}, ", std::abs(figures.eager - figures.compiled)) : "",
      figures.label, both_values(figures, sides));
  text += in_float64(figures) + (judgement.agrees() ? why_it_is_harmless(figures, sides) : "");
  if (figures.eager_is_far)
    text += fmt::format(" The side that is far from float64 is {}.", sides.eager);
  return text;
}

std::string where_it_ran(const Explanation& explanation) {
  const std::string place = "in Triton's interpreter on the CPU, not on a GPU";
  if (!explanation.judgement.diverges()) return fmt::format("The kernels ran {}.", place);
  if (!backend_named(explanation.first_backend).is_interpreted()) {
    return fmt::format("It was seen {}, but {} shows it without the interpreter.", place,
                       explanation.first_backend);
  }
  return fmt::format(
      "It was seen {}. The interpreter can be wrong too, so confirm it on a GPU before you report "
      "it.{}",
      place,
      explanation.interpreter.value().block_sizes == 0
          ? ""
          : " The block sizes were not Inductor's first choice, so a GPU may show it only with "
            "coordinate_descent_tuning.");
}

std::string advice_for_custom_op(const Symptom& symptom) {
  const std::string blame = "The fault is in the op, and not in PyTorch. ";
  switch (symptom.type) {
    case Symptom::Type::kUndeclaredWrite:
      return blame +
             "The compiler may reorder or drop an op that declares no write. List the argument in "
             "mutates_args, or write to a copy.";
    case Symptom::Type::kUndeclaredAlias:
      return blame + "The compiler may reuse the memory of either tensor. Return a clone.";
    case Symptom::Type::kWrongFakeKernel:
      return blame +
             "The compiler plans the ops around it from what register_fake's function returns, so "
             "that must match the real result. Under autocast, register_autocast makes both see "
             "the same dtypes.";
    default:
      return blame + "Eager and compiled code both get this gradient from register_autograd.";
  }
}

std::string where_it_starts(const std::string& first_backend) {
  const Backend& backend = backend_named(first_backend);
  if (!backend.is_third_party) {
    return fmt::format("The first backend to show it is {}, which points at {}.", first_backend,
                       backend.stage);
  }
  return "Dynamo and AOTAutograd do not show it by themselves, which points at the backend under "
         "test. If that calls Inductor, try --backend inductor too.";
}

}  // namespace

std::string cause_in_words(const Cause& cause) {
  std::string text = fmt::format("Cause: {} ({}{}{}).", cause.name, cause.status,
                                 cause.link.empty() ? "" : ", ", cause.link);
  if (!cause.description.empty()) {
    text += " " + cause.description;
  } else if (!cause.title.empty()) {
    text += " " + cause.title + ".";
  }
  if (!cause.seen_in.empty()) text += fmt::format(" Seen in PyTorch {}.", join(cause.seen_in));
  if (cause.link.empty() && !cause.seen_in.empty()) text += " We know of no public report.";
  if (!cause.related.empty()) text += " Related: " + join(cause.related, " and ");
  return text;
}

std::vector<std::string> in_words(const Explanation& explanation) {
  const Judgement& judgement = explanation.judgement;
  std::vector<std::string> paragraphs{judgement.reason +
                                      (judgement.reason.ends_with('.') ? "" : ".")};
  if (judgement.figures) {
    // Each sentence of `numbers` starts with a space, and the first of those spaces is dropped.
    const std::string numbers = judgement.diverges()
                                    ? numbers_of_divergence(*judgement.figures, judgement.sides)
                                    : numbers_of_difference(judgement);
    if (!numbers.empty()) paragraphs.push_back(numbers.substr(1));
  }
  if (judgement.blames_custom_op())
    paragraphs.push_back(advice_for_custom_op(judgement.divergence.value().symptom));
  if (!explanation.first_backend.empty() && !backend_named(explanation.first_backend).is_native)
    paragraphs.push_back(where_it_starts(explanation.first_backend));
  if (!explanation.blame.empty()) {
    paragraphs.back() +=
        fmt::format(" It goes away without {}.",
                    join(map_to_vector(explanation.blame, part_in_words), ", or without "));
  }
  if (explanation.interpreter && (judgement.agrees() || judgement.diverges()))
    paragraphs.push_back(where_it_ran(explanation));
  if (const std::string& side = explanation.native_agrees_with; !side.empty()) {
    paragraphs.push_back(fmt::format("gradiff's own eager engine agrees with {}.",
                                     side == "neither" ? "neither side" : "the " + side + " side"));
  }
  for (const VersionVerdict& other : explanation.versions) {
    paragraphs.push_back(
        fmt::format("On PyTorch {} the verdict is {}.", other.torch, name_of(other.verdict)));
  }
  for (const Cause& cause : explanation.causes) {
    paragraphs.push_back(cause_in_words(cause));
    if (cause.remedy.empty()) continue;
    paragraphs.push_back(fmt::format(
        "Remedy{}: {}", cause.remedy_was_tried ? ", tried and seen to work" : "", cause.remedy));
  }
  return paragraphs;
}

}  // namespace gradiff
