#include "triage/explain/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "program/check/assumption.h"
#include "program/ir/edit.h"
#include "program/python/lifter.h"
#include "program/target/block_sizes.h"
#include "runtime/native/engine.h"
#include "runtime/paired_trial.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/confirm/judge.h"
#include "triage/explain/eager_causes.h"
#include "triage/explain/signature.h"

namespace gradiff {
namespace {

bool compares_eager_engines(const Target& target) {
  return target.is_native() && uses_torch(target);
}

// Empty if the program is outside the core, or if the native engine cannot tell the sides apart.
std::string native_opinion(const Program& program, Device device, const Observations& eager,
                           const Observations& compiled) {
  NativeEngine native(Device::kCpu);
  const std::unique_ptr<Trial> trial = native.prepare(program, {.device = device});
  const Observations own = trial->run(Side::kEager);
  if (own.failure() || eager.failure() || compiled.failure()) return "";
  const auto disputes = [&](const Observations& side) {
    return judge(*trial, own, portable(side)).diverges();
  };
  if (disputes(eager)) return disputes(compiled) ? "neither" : "compiled";
  return disputes(compiled) ? "eager" : "";
}

// Compiled functions no longer return what no caller goes on to use.
Program without_unused_results(Program program) {
  for (Function& function : program.functions) {
    for (size_t i = function.returns.size(); function.wrapper("compile") != nullptr && i-- > 0;) {
      bool is_wanted = function.returns.size() == 1;
      for_each_statement(std::as_const(program), [&](const Statement& each) {
        const bool calls_it = each.is("call") && each["function"].name() == function.name;
        is_wanted |= calls_it && i < each.results.size() && is_used(program, each.results[i]);
      });
      if (!is_wanted) remove_result(program, function, i);
    }
  }
  return program;
}

// Any op can turn the zeros that stand in for a missing gradient into NaN, and a custom backward
// can turn them into anything.
bool may_come_from_zeros(const Diverging& found) {
  const Divergence& divergence = found.divergence();
  if (divergence.kind == DivergenceKind::kStructure)
    return divergence.symptom.starts_with("a gradient that is None in eager");
  return divergence.kind == DivergenceKind::kGradient &&
         (uses(found.program, "autograd") ||
          (found.judgement.figures && std::isnan(found.judgement.figures->compiled)));
}

bool comes_from_unused_results(Engine& engine, const Diverging& found, const Target& target) {
  if (uses_native(target) || !may_come_from_zeros(found)) return false;
  Program all = found.program;
  make_names_unique(all);
  const Program fewer = without_unused_results(all);
  return fewer != all && passes(fewer, target.device, Strictness::kLenient) &&
         judge(engine, fewer, target).agrees();
}

}  // namespace

std::string first_backend(const std::string& backend, DivergenceKind kind, PyTorch* torch,
                          const std::function<Judgement(const std::string&)>& judge_on) {
  for (const Backend* each : simpler_backends(backend_named(backend))) {
    std::string simpler(each->name);
    // Inductor's C++ code needs a compiler, which this machine may lack.
    if (each->is_inductor && (torch == nullptr || !torch->warm(simpler).empty())) break;
    const Judgement judgement = judge_on(simpler);
    if (judgement.diverges() && judgement.divergence->kind == kind) return simpler;
  }
  return backend;
}

std::string first_backend(const std::string& backend, const Divergence& seen, PyTorch* torch,
                          const std::function<Judgement(const std::string&)>& judge_on) {
  return first_backend(backend, seen.kind, torch, [&](const std::string& simpler) {
    Judgement judgement = judge_on(simpler);
    const std::optional<Divergence>& shown = judgement.divergence;
    const bool is_same = shown && shown->symptom == seen.symptom && shown->label == seen.label &&
                         shown->line == seen.line;
    return is_same || !backend_named(backend).is_interpreted() ? judgement : Judgement{};
  });
}

bool may_assume_falsely(const Program& program, Device device) {
  if (!passes(program, device, Strictness::kLenient)) return false;
  return std::ranges::any_of(
      backward_truths(check(program, device, Strictness::kLenient)), [&](const auto& entry) {
        const BackwardTruth& truth = entry.second;
        const auto stated = assumed_context(*program.function(entry.first));
        return truth.contexts.size() > 1 ||
               (stated ? *stated != truth.contexts[0] : !truth.matches_forward);
      });
}

std::optional<Cause> recognise(Engines& engines, Engine& engine, const Program& program,
                               const Judgement& judgement, const Target& target) {
  if (compares_eager_engines(target)) {
    const auto name = eager_inconsistency(engine, program, judgement, target);
    return name ? std::optional(engines.known().tried(*name)) : std::nullopt;
  }
  // The other causes lie between PyTorch's compiler and its eager engine.
  if (uses_native(target)) return std::nullopt;
  return engines.known().recognise(judgement, contents(program), engines.pool().torch_version(),
                                   [&](const Cure& cure) {
                                     Target cured = target;
                                     append(cured.settings, cure.settings);
                                     const Program changed = cure.applied_to(program);
                                     if (!passes(changed, target.device, Strictness::kLenient))
                                       return Judgement{Verdict::kInvalid};
                                     return judge(engine, changed, cured);
                                   });
}

Diverging find_cause(Engines& engines, Engine& engine, Diverging found, const Target& target) {
  found.cause = recognise(engines, engine, found.program, found.judgement, target);
  if (!found.cause && comes_from_unused_results(engine, found, target))
    found.cause = engines.known().unused_outputs();
  // Against PyTorch's eager, the native side is eager too, and so assumes nothing.
  if (found.cause || compares_eager_engines(target) ||
      !may_assume_falsely(found.program, target.device))
    return found;

  Program truthful = with_true_assumptions(found.program, target.device);
  const bool one_context_each = !may_assume_falsely(truthful, target.device);
  if (!one_context_each) truthful = with_backward_outside_autocast(found.program);
  if (!passes(truthful, target.device, Strictness::kLenient)) return found;
  // The user's `--config` would otherwise override the program's own assumption.
  Target plain = target;
  std::erase_if(plain.settings,
                [](const Setting& each) { return each.name.ends_with(".backward_pass_autocast"); });
  const Judgement judgement = judge(engine, truthful, plain);
  if (judgement.diverges())
    return {truthful, judgement, recognise(engines, engine, truthful, judgement, plain)};
  if (!judgement.agrees()) return found;

  std::vector<std::string> values;
  for (const auto& [name, truth] :
       backward_truths(check(found.program, target.device, Strictness::kLenient))) {
    append_unique(values, assumption_in_python(assumption_for(truth.contexts[0]), target));
  }
  found.cause = engines.known().false_assumption(
      one_context_each ? std::optional(join(values, " or, as each call needs, ")) : std::nullopt);
  return found;
}

Explanation explain(Engines& engines, Engine& engine, const Program& program,
                    const Target& target) {
  engine.restart();
  engine.forget();
  const std::unique_ptr<Trial> trial = engine.prepare(program, target);
  const Observations eager = trial->run(Side::kEager);
  const Observations compiled = trial->run(Side::kCompiled);
  Explanation explanation{judge(*trial, eager, compiled)};
  if (target.is_interpreted()) explanation.interpreter = {block_sizes_of(program, target)};
  if (!explanation.judgement.diverges()) return explanation;

  explanation.first_backend =
      first_backend(target.backend, *explanation.judgement.divergence, engines.pool().torch(),
                    [&](const std::string& backend) {
                      Target lower = target;
                      lower.backend = backend;
                      return judge(engine, program, lower);
                    });
  const Diverging found = find_cause(engines, engine, {program, explanation.judgement}, target);
  if (found.cause && found.program == program) explanation.causes.push_back(*found.cause);
  if (!uses_native(target))
    explanation.native_agrees_with = native_opinion(program, target.device, eager, compiled);
  explanation.versions = engines.on_other_versions(program, target);
  return explanation;
}

}  // namespace gradiff
