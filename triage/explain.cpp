#include "triage/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "program/assumption.h"
#include "program/lifter.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/judge.h"

namespace gradiff {
namespace {

struct Rung {
  std::string_view backend;
  std::string_view stage;
};

// Each adds one stage to the one before.
constexpr std::array<Rung, 4> kLadder{{
    {"eager", "Dynamo's tracing"},
    {"aot_eager", "AOTAutograd"},
    {"aot_eager_decomp_partition", "Inductor's decompositions or the partitioner"},
    {"inductor", "Inductor's passes or code generation"},
}};

}  // namespace

std::string_view stage_of(std::string_view backend) {
  const auto* rung = std::ranges::find(kLadder, backend, &Rung::backend);
  return rung == kLadder.end() ? "that backend" : rung->stage;
}

std::string first_backend(const std::string& backend, DivergenceKind kind,
                          const std::function<Judgement(const std::string&)>& judge_on) {
  for (const Rung& rung : kLadder) {
    // Other backends need not be built on Inductor.
    if (rung.backend == backend || rung.backend == "inductor") break;
    const Judgement judgement = judge_on(std::string(rung.backend));
    if (judgement.diverges() && judgement.divergence->kind == kind)
      return std::string(rung.backend);
  }
  return backend;
}

Cause assumption_cause(const std::optional<std::string>& python_value) {
  return {std::string(kAssumptionCause),
          "torch.compile traces the backward during the forward call, under an assumption about "
          "the autocast that will be active when backward runs (by default, the one around the "
          "call). Eager uses the one that really is, and here the two differ.",
          python_value ? fmt::format("set torch._functorch.config.backward_pass_autocast = {}",
                                     *python_value)
                       : "run every backward outside autocast, and set "
                         "torch._functorch.config.backward_pass_autocast = \"off\""};
}

bool may_assume_falsely(const Program& program, Device device) {
  if (!passes(program, device, Rigor::kLenient)) return false;
  return std::ranges::any_of(
      backward_truths(check(program, device, Rigor::kLenient)), [&](const auto& entry) {
        const BackwardTruth& truth = entry.second;
        const auto stated = assumed_context(*program.function(entry.first));
        return truth.contexts.size() > 1 ||
               (stated ? *stated != truth.contexts[0] : !truth.matches_forward);
      });
}

AssumptionExperiment try_true_assumption(Engine& engine, const Program& program,
                                         const Target& target) {
  if (!may_assume_falsely(program, target.device)) return {};
  Program truthful = with_true_assumptions(program, target.device);
  std::vector<std::string> values;
  for (const auto& [name, truth] :
       backward_truths(check(program, target.device, Rigor::kLenient))) {
    append_unique(values, assumption_in_python(assumption_for(truth.contexts[0]), target.device));
  }
  const bool one_context_each = !may_assume_falsely(truthful, target.device);
  if (!one_context_each) truthful = with_backward_outside_autocast(program);
  if (!passes(truthful, target.device, Rigor::kLenient)) return {};

  // The user's `--config` would otherwise override the program's own assumption.
  Target plain = target;
  std::erase_if(plain.settings,
                [](const Setting& each) { return each.name.ends_with(".backward_pass_autocast"); });
  Judgement judgement = judge(engine, truthful, plain);
  if (judgement.diverges()) return {.remainder = {{std::move(truthful), std::move(judgement)}}};
  if (!judgement.agrees()) return {};
  if (!one_context_each) return {assumption_cause(std::nullopt)};
  return {assumption_cause(join(values, " or, as each call needs, "))};
}

Explanation explain(Engine& engine, const Program& program, const Target& target) {
  engine.restart();
  Explanation explanation{judge(engine, program, target)};
  if (!explanation.judgement.diverges()) return explanation;
  explanation.first_backend = first_backend(target.backend, explanation.judgement.divergence->kind,
                                            [&](const std::string& backend) {
                                              Target lower = target;
                                              lower.backend = backend;
                                              return judge(engine, program, lower);
                                            });
  if (auto cause = try_true_assumption(engine, program, target).cause)
    explanation.causes.push_back(*std::move(cause));
  return explanation;
}

}  // namespace gradiff
