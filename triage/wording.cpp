#include "triage/wording.h"

#include <fmt/core.h>

#include <cmath>

#include "runtime/native/engine.h"

#include "support/text.h"

namespace gradiff {
namespace {

std::string distances(const Figures& figures) {
  if (!is_float(figures.dtype)) {
    return fmt::format("{} holds integers, of which {} of {} differ.", figures.label,
                       figures.differing, figures.elements);
  }
  if (!std::isfinite(figures.eager_error) || !std::isfinite(figures.compiled_error)) {
    return fmt::format("In float64, {} is all zeros.", figures.label);
  }
  return fmt::format(
      "Against float64, {} is off by {:.1e} in eager and by {:.1e} when compiled (relative to its "
      "norm; "
      "{}'s epsilon is {:.1e}).",
      figures.label, figures.eager_error, figures.compiled_error, torch_name(figures.dtype),
      epsilon(figures.dtype));
}

// The narrower dtype whose rounding would cause compiled's error, where eager is at its own
// dtype's.
std::string lost_precision(const Figures& figures) {
  constexpr double kEpsilonsOfHonestError = 100;
  if (!figures.compiled_grid ||
      figures.compiled_error > kEpsilonsOfHonestError * epsilon(*figures.compiled_grid) ||
      figures.compiled_error >= 0.5 ||
      figures.compiled_error < epsilon(*figures.compiled_grid) / kEpsilonsOfHonestError) {
    return "";
  }
  return fmt::format(" The compiled values have {} precision where eager's have {}.",
                     torch_name(*figures.compiled_grid), torch_name(figures.dtype));
}

std::string worst_element(const Figures& figures) {
  if (figures.outside == 0 || figures.width == 0) return "";
  return fmt::format(
      " At {}, float64 gives {:.8g}, eager {:.8g} and compiled {:.8g}; rounding moves it by up to "
      "{:.1e}.",
      to_string(figures.index), figures.truth, figures.eager, figures.compiled, figures.width);
}

std::string why_it_looks_large(const Figures& figures) {
  if (!is_float(figures.dtype)) return " Rounding alone changes each of them in some float64 run.";
  constexpr double kNearZero = 100;
  const bool only_near_zero = figures.largest_relative_difference >
                              kNearZero * (figures.eager_error + figures.compiled_error);
  std::string text =
      fmt::format(" They differ by at most {:.1e}, and relatively by at most {:.1e}{}.",
                  figures.largest_difference, figures.largest_relative_difference,
                  only_near_zero ? ", at elements near zero" : "");
  if (figures.eager_error > 0.1 && figures.compiled_error > 0.1) {
    text += " Rounding swamps this tensor on both sides, so an error in it could not be seen.";
  }
  return text;
}

std::string numbers(const Judgement& judgement) {
  const Figures& figures = *judgement.figures;
  // The norms leave out what is not finite, so here they would show nothing.
  if (judgement.diverges() && !(std::isfinite(figures.eager) && std::isfinite(figures.compiled))) {
    return fmt::format("Float64 gives {:.8g} there. In all, this affects {} of {}.", figures.truth,
                       figures.outside, counted(figures.elements, "element"));
  }
  if (!judgement.diverges() && is_float(figures.dtype) && figures.largest_difference == 0)
    return "The sides differ only where one is not finite, as rounding alone can decide.";
  std::string text = distances(figures);
  text += judgement.diverges() ? lost_precision(figures) + worst_element(figures)
                               : why_it_looks_large(figures);
  if (figures.eager_is_far) text += " Eager is the side that is far from float64.";
  return text;
}

std::string where_it_ran(const Explanation& explanation) {
  const std::string place = "in Triton's interpreter on the CPU, not on a GPU";
  if (!explanation.judgement.diverges()) return fmt::format("The kernels ran {}.", place);
  if (explanation.first_backend != kTritonBackend) {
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

}  // namespace

std::vector<std::string> in_words(const Explanation& explanation) {
  const Judgement& judgement = explanation.judgement;
  std::vector<std::string> paragraphs{judgement.reason +
                                      (judgement.reason.ends_with('.') ? "" : ".")};
  if (judgement.figures) paragraphs.push_back(numbers(judgement));
  if (!explanation.first_backend.empty() && explanation.first_backend != kNativeBackend) {
    paragraphs.push_back(fmt::format("The first backend to show it is {}, which points at {}.",
                                     explanation.first_backend,
                                     stage_of(explanation.first_backend)));
  }
  if (!explanation.blame.empty())
    paragraphs.back() += fmt::format(" PyTorch's bisector names {}.", explanation.blame);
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
    paragraphs.push_back(fmt::format("Cause: {} ({}{}{}). {}", cause.name, cause.status,
                                     cause.link.empty() ? "" : ", ", cause.link,
                                     cause.description));
    if (cause.remedy.empty()) continue;
    paragraphs.push_back(fmt::format(
        "Remedy{}: {}", cause.remedy_was_tried ? ", tried and seen to work" : "", cause.remedy));
  }
  return paragraphs;
}

}  // namespace gradiff
