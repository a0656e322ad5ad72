#include "oracles/structure.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "oracles/outcome.h"

namespace gradiff {
namespace {

Judgement differs(const TensorObservation& tensor, std::string symptom, const std::string& in_eager,
                  const std::string& when_compiled, Witness witness) {
  return {Verdict::kDiverge,
          fmt::format("{}{} {} in eager, but {} when compiled", tensor.label, at_line(tensor.line),
                      in_eager, when_compiled),
          Divergence{DivergenceKind::kStructure, std::move(symptom), tensor.label, tensor.line,
                     std::move(witness)}};
}

std::string presence(const TensorObservation& tensor) {
  if (!tensor.array) return "is None";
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
                                         const TensorObservation& compiled) {
  const std::string noun = eager.role == Role::kGradient ? "a gradient" : "a result";
  if (eager.array.has_value() != compiled.array.has_value()) {
    const std::string change =
        eager.array ? "is None only when compiled" : "that is None in eager " + presence(compiled);
    return differs(eager, noun + " " + change, presence(eager), presence(compiled),
                   witness::Property{"t is None"});
  }
  if (!eager.array) return std::nullopt;
  if (eager.dtype != compiled.dtype) {
    return differs(eager, noun + " has another dtype", "is " + eager.dtype, compiled.dtype,
                   witness::Property{"t.dtype"});
  }
  if (eager.array->type.shape != compiled.array->type.shape) {
    return differs(eager, noun + " has another shape",
                   "has shape " + to_string(eager.array->type.shape),
                   to_string(compiled.array->type.shape), witness::Property{"t.shape"});
  }
  if (eager.requires_grad != compiled.requires_grad) {
    return differs(eager, noun + (eager.requires_grad ? " loses" : " gains") + " requires_grad",
                   eager.requires_grad ? "requires grad" : "does not require grad",
                   compiled.requires_grad ? "does" : "does not",
                   witness::Property{"t.requires_grad"});
  }
  if (eager.aliases != compiled.aliases) {
    const bool lost = !eager.aliases.empty();
    return differs(eager, noun + (lost ? " loses" : " gains") + " an alias", overlap(eager),
                   overlap(compiled), witness::Alias{lost ? eager.aliases : compiled.aliases});
  }
  return std::nullopt;
}

}  // namespace

const TensorObservation* find_tensor(const Step& step, const std::string& label) {
  const auto found = std::ranges::find(step.tensors, label, &TensorObservation::label);
  return found == step.tensors.end() ? nullptr : &*found;
}

std::optional<Judgement> compare_structure(const Step& eager, const Step& compiled) {
  for (size_t i = 0; i < std::min(eager.state.size(), compiled.state.size()); ++i) {
    const StateObservation& state = eager.state[i];
    if (state.value == compiled.state[i].value) continue;
    return Judgement{
        Verdict::kDiverge,
        fmt::format("after {}{}, {} is {} in eager, but {} when compiled", eager.label,
                    at_line(eager.line), state.name, state.value, compiled.state[i].value),
        Divergence{DivergenceKind::kState, state.name + " is left changed", "", eager.line,
                   witness::State{state.expression}}};
  }
  for (const TensorObservation& tensor : eager.tensors) {
    const TensorObservation* other = find_tensor(compiled, tensor.label);
    // A leftover may be missing because the script's own check sent it another way.
    if (other != nullptr) {
      if (auto judgement = compare_tensors(tensor, *other)) return judgement;
    } else if (tensor.role == Role::kValue) {
      return differs(tensor, "a result is missing", "exists", "not",
                     witness::Property{"t is None"});
    } else if (tensor.role == Role::kGradient && tensor.array) {
      return differs(tensor, "a gradient is missing", "exists", "not",
                     witness::Property{"t is None"});
    }
  }
  for (const TensorObservation& tensor : compiled.tensors) {
    if (tensor.role != Role::kValue || find_tensor(eager, tensor.label) != nullptr) continue;
    return differs(tensor, "a tensor is made or written only when compiled",
                   "is absent or unchanged", "new", witness::Property{"t is None"});
  }
  return std::nullopt;
}

}  // namespace gradiff
