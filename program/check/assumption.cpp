#include "program/check/assumption.h"

#include <fmt/core.h>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

void wrap_backward_calls(Block& block) {
  for (Statement& statement : block) {
    wrap_backward_calls(statement.body);
    if (!statement.has(Trait::kDifferentiates)) continue;
    Statement scope = make("autocast", {"off"});
    scope.body.push_back(std::move(statement));
    statement = std::move(scope);
  }
}

}  // namespace

std::map<Name, BackwardTruth> backward_truths(const Checker& finished) {
  std::map<Name, BackwardTruth> truths;
  for (const BackwardStep& step : finished.facts().backward_steps) {
    if (step.forward.compiled.empty()) continue;
    BackwardTruth& truth = truths[step.forward.compiled];
    const Autocast context = step.backward.autocast();
    append_unique(truth.contexts, context);
    // The assumption `same_as_forward` means the autocast state around each compiled graph. After a
    // graph break, that can be the state of a scope inside the function. So the assumption is
    // certain only if the call and every scope inside it have the backward pass's autocast state.
    truth.matches_forward &= step.forward.around_compiled == context &&
                             step.forward.autocast() == context && !step.forward.has_other_autocast;
  }
  return truths;
}

std::optional<Autocast> assumed_context(const Function& compiled) {
  const Value& assumption = (*compiled.wrapper(Trait::kCompiles))["backward_autocast"];
  if (assumption == "same_as_forward") return std::nullopt;
  return std::optional<Autocast>(std::in_place, find_dtype(assumption.items().back().word()));
}

Value assumption_for(Autocast context) {
  return context ? Value(Value::List{*context}) : Value("off");
}

Program with_true_assumptions(Program program, Device device) {
  if (!passes(program, device, Strictness::kLenient)) return program;
  for (const auto& [name, truth] : backward_truths(check(program, device, Strictness::kLenient))) {
    if (truth.contexts.size() != 1) continue;
    (*program.function(name)->wrapper(Trait::kCompiles))["backward_autocast"] =
        assumption_for(truth.contexts[0]);
  }
  return program;
}

Program with_backward_outside_autocast(Program program) {
  wrap_backward_calls(program.main);
  for (Function& function : program.functions) {
    wrap_backward_calls(function.body);
    if (Statement* compile = function.wrapper(Trait::kCompiles))
      (*compile)["backward_autocast"] = "off";
  }
  return program;
}

std::string assumption_in_python(const Value& assumption, const Target& target) {
  if (assumption.is<Word>()) return python_quote(assumption.word());
  const auto kwargs = [&](const Value& item) {
    const std::optional<DType> dtype = find_dtype(item.word());
    return fmt::format(
        R"({{"device_type": {}, {}}})", target.device_in_python(),
        dtype ? fmt::format(R"("dtype": torch.{})", torch_name(*dtype)) : R"("enabled": False)");
  };
  return "[" + join(map_to_vector(assumption.items(), kwargs)) + "]";
}

}  // namespace gradiff
