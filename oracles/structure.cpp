#include "oracles/structure.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "oracles/outcome.h"

namespace gradiff {
namespace {

Judgement differs(const Sides& sides, const TensorObservation& tensor, std::string symptom,
                  const std::string& in_eager, const std::string& when_compiled, Witness witness) {
  return {
      Verdict::kDiverge,
      fmt::format("{}{} {} {}, but {} {}", tensor.label, at_line(tensor.line), in_eager,
                  sides.in_eager(), when_compiled, sides.when_compiled()),
      Divergence{tensor.role == Role::kState ? DivergenceKind::kState : DivergenceKind::kStructure,
                 std::move(symptom), tensor.label, tensor.line, std::move(witness)}};
}

std::string presence(const TensorObservation& tensor) {
  if (!tensor.array) return "is None";
  if (tensor.is_python()) return "is " + tensor.text;
  bool has_nan = false;
  for (size_t i = 0; i < tensor.array->size(); ++i) {
    const double value = (*tensor.array)[i];
    has_nan = has_nan || std::isnan(value);
    if (value != 0 && !std::isnan(value)) return "is a tensor";
  }
  // A zero that meets an infinity becomes NaN, which is no other bug.
  return has_nan ? "is all zeros and NaNs" : "is all zeros";
}

std::string overlap(const TensorObservation& tensor) {
  return tensor.aliases.empty() ? "has memory of its own" : "shares memory with " + tensor.aliases;
}

std::optional<Judgement> compare_tensors(const TensorObservation& eager,
                                         const TensorObservation& compiled, const Sides& sides) {
  const std::string noun = eager.role == Role::kGradient ? "a gradient" : "a result";
  if (eager.array.has_value() != compiled.array.has_value()) {
    const std::string change =
        eager.array ? "is None only when compiled" : "that is None in eager " + presence(compiled);
    return differs(sides, eager, noun + " " + change, presence(eager), presence(compiled),
                   witness::Property{"t is None"});
  }
  if (!eager.array) return std::nullopt;
  if (eager.dtype != compiled.dtype && (eager.is_python() || compiled.is_python())) {
    const auto shown = [](const TensorObservation& each) {
      return each.is_python() ? each.text : "a tensor";
    };
    return differs(sides, eager, "a Python value has another type", "is " + shown(eager),
                   shown(compiled), witness::Property{"type(t)"});
  }
  if (eager.dtype != compiled.dtype) {
    return differs(sides, eager, noun + " has another dtype", "is " + eager.dtype, compiled.dtype,
                   witness::Property{"t.dtype"});
  }
  if (eager.array->type.shape != compiled.array->type.shape) {
    return differs(sides, eager, noun + " has another shape",
                   "has shape " + to_string(eager.array->type.shape),
                   to_string(compiled.array->type.shape), witness::Property{"t.shape"});
  }
  if (eager.requires_grad != compiled.requires_grad) {
    return differs(
        sides, eager, noun + (eager.requires_grad ? " loses" : " gains") + " requires_grad",
        eager.requires_grad ? "requires grad" : "does not require grad",
        compiled.requires_grad ? "does" : "does not", witness::Property{"t.requires_grad"});
  }
  if (eager.aliases != compiled.aliases) {
    const bool lost = !eager.aliases.empty();
    return differs(sides, eager, noun + (lost ? " loses" : " gains") + " an alias", overlap(eager),
                   overlap(compiled), witness::Alias{lost ? eager.aliases : compiled.aliases});
  }
  return std::nullopt;
}

}  // namespace

const TensorObservation* find_tensor(const Step& step, const std::string& label) {
  const auto found = std::ranges::find(step.tensors, label, &TensorObservation::label);
  return found == step.tensors.end() ? nullptr : &*found;
}

std::optional<Judgement> compare_structure(const Step& eager, const Step& compiled,
                                           const Sides& sides) {
  for (size_t i = 0; i < std::min(eager.state.size(), compiled.state.size()); ++i) {
    const StateObservation& state = eager.state[i];
    if (state.value == compiled.state[i].value) continue;
    return Judgement{Verdict::kDiverge,
                     fmt::format("after {}{}, {} is {} {}, but {} {}", eager.label,
                                 at_line(eager.line), state.name, state.value, sides.in_eager(),
                                 compiled.state[i].value, sides.when_compiled()),
                     Divergence{DivergenceKind::kState, state.name + " is left changed", "",
                                eager.line, witness::State{state.expression}}};
  }
  for (const TensorObservation& tensor : eager.tensors) {
    const TensorObservation* other = find_tensor(compiled, tensor.label);
    // A leftover may be missing because the script's own check sent it another way. A missing
    // Python value shows in what should contain it.
    if (other != nullptr) {
      if (auto judgement = compare_tensors(tensor, *other, sides)) return judgement;
    } else if (tensor.role == Role::kValue && !tensor.is_python()) {
      return differs(sides, tensor, "a result is missing", "exists", "not",
                     witness::Property{"t is None"});
    } else if (tensor.role == Role::kGradient && tensor.array) {
      return differs(sides, tensor, "a gradient is missing", "exists", "not",
                     witness::Property{"t is None"});
    }
  }
  for (const TensorObservation& tensor : compiled.tensors) {
    if (find_tensor(eager, tensor.label) != nullptr) continue;
    if (tensor.role == Role::kState) {
      return differs(sides, tensor, "Python state is changed only when compiled", "is unchanged",
                     "becomes " + tensor.text, witness::Property{"t is None"});
    }
    if (tensor.role != Role::kValue || tensor.is_python()) continue;
    return differs(sides, tensor, "a tensor is made or written only when compiled",
                   "is absent or unchanged", "new", witness::Property{"t is None"});
  }
  return std::nullopt;
}

}  // namespace gradiff
