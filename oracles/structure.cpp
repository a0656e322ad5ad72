#include "oracles/structure.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "oracles/outcome.h"

namespace gradiff {
namespace {

using Type = Symptom::Type;

Judgement differs(const Sides& sides, const TensorObservation& tensor, Symptom symptom,
                  const std::string& in_eager, const std::string& when_compiled, Witness witness) {
  return {
      Verdict::kDiverge,
      fmt::format("{}{} {} {}, but {} {}", tensor.label, at_line(tensor.line), in_eager,
                  sides.in_eager(), when_compiled, sides.when_compiled()),
      Divergence{tensor.role == Role::kState ? DivergenceKind::kState : DivergenceKind::kStructure,
                 std::move(symptom), tensor.label, tensor.line, std::move(witness)}};
}

// Classifies a value that the compiled run has where the eager run has None.
Type in_place_of_none(const TensorObservation& tensor) {
  if (tensor.is_python()) return Type::kPythonValueForNone;
  bool has_nan = false;
  for (size_t i = 0; i < tensor.array->size(); ++i) {
    const double value = (*tensor.array)[i];
    has_nan = has_nan || std::isnan(value);
    if (value != 0 && !std::isnan(value)) return Type::kTensorForNone;
  }
  // NaNs among the zeros get a symptom of their own, so that they are not taken for arbitrary wrong
  // values. They arise when the zeros that replace None are multiplied by an infinity.
  return has_nan ? Type::kZerosAndNansForNone : Type::kZerosForNone;
}

std::string presence(const TensorObservation& tensor) {
  if (!tensor.array) return "is None";
  switch (in_place_of_none(tensor)) {
    case Type::kPythonValueForNone:
      return "is " + tensor.text;
    case Type::kZerosAndNansForNone:
      return "is all zeros and NaNs";
    case Type::kZerosForNone:
      return "is all zeros";
    default:
      return "is a tensor";
  }
}

std::string overlap(const TensorObservation& tensor) {
  return tensor.aliases.empty() ? "has memory of its own" : "shares memory with " + tensor.aliases;
}

std::optional<Judgement> compare_tensors(const TensorObservation& eager,
                                         const TensorObservation& compiled, const Sides& sides) {
  const bool in_gradient = eager.role == Role::kGradient;
  if (eager.array.has_value() != compiled.array.has_value()) {
    Symptom symptom{eager.array ? Type::kNoneForTensor : in_place_of_none(compiled), in_gradient};
    if (symptom.type == Type::kPythonValueForNone) symptom.detail = compiled.text;
    return differs(sides, eager, std::move(symptom), presence(eager), presence(compiled),
                   witness::Property{"t is None"});
  }
  if (!eager.array) return std::nullopt;
  if (eager.dtype != compiled.dtype && (eager.is_python() || compiled.is_python())) {
    const auto shown = [](const TensorObservation& each) {
      return each.is_python() ? each.text : "a tensor";
    };
    return differs(sides, eager, {Type::kOtherPythonType}, "is " + shown(eager), shown(compiled),
                   witness::Property{"type(t)"});
  }
  if (eager.dtype != compiled.dtype) {
    return differs(sides, eager, {Type::kOtherDType, in_gradient}, "is " + eager.dtype,
                   compiled.dtype, witness::Property{"t.dtype"});
  }
  if (eager.shape() != compiled.shape()) {
    return differs(sides, eager, {Type::kOtherShape, in_gradient},
                   "has shape " + to_string(eager.shape()), to_string(compiled.shape()),
                   witness::Property{"t.shape"});
  }
  if (eager.requires_grad != compiled.requires_grad) {
    return differs(
        sides, eager,
        {eager.requires_grad ? Type::kLosesRequiresGrad : Type::kGainsRequiresGrad, in_gradient},
        eager.requires_grad ? "requires grad" : "does not require grad",
        compiled.requires_grad ? "does" : "does not", witness::Property{"t.requires_grad"});
  }
  if (eager.aliases != compiled.aliases) {
    const bool lost = !eager.aliases.empty();
    return differs(sides, eager, {lost ? Type::kLosesAlias : Type::kGainsAlias, in_gradient},
                   overlap(eager), overlap(compiled),
                   witness::Alias{lost ? eager.aliases : compiled.aliases});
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
                     Divergence{DivergenceKind::kState,
                                {.type = Type::kGlobalStateChanged, .detail = state.name},
                                "",
                                eager.line,
                                witness::State{state.expression}}};
  }
  for (const TensorObservation& tensor : eager.tensors) {
    const TensorObservation* other = find_tensor(compiled, tensor.label);
    // A result or gradient that only the eager run has is a divergence, with two exceptions. A
    // script's global may be missing because the script's own comparison took another branch. A
    // missing Python value already shows as a difference in the list or dict that held it.
    if (other != nullptr) {
      if (auto judgement = compare_tensors(tensor, *other, sides)) return judgement;
    } else if (tensor.role == Role::kValue && !tensor.is_python()) {
      return differs(sides, tensor, {Type::kMissingTensor}, "exists", "not",
                     witness::Property{"t is None"});
    } else if (tensor.role == Role::kGradient && tensor.array) {
      return differs(sides, tensor, {.type = Type::kMissingTensor, .in_gradient = true}, "exists",
                     "not", witness::Property{"t is None"});
    }
  }
  for (const TensorObservation& tensor : compiled.tensors) {
    if (find_tensor(eager, tensor.label) != nullptr) continue;
    if (tensor.role == Role::kState) {
      return differs(sides, tensor, {Type::kExtraPythonState}, "is unchanged",
                     "becomes " + tensor.text, witness::Property{"t is None"});
    }
    if (tensor.role != Role::kValue || tensor.is_python()) continue;
    return differs(sides, tensor, {Type::kExtraTensor}, "is absent or unchanged", "new",
                   witness::Property{"t is None"});
  }
  return std::nullopt;
}

}  // namespace gradiff
