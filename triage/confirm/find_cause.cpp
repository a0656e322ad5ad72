#include "triage/confirm/find_cause.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "program/check/assumption.h"
#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "program/python/lifter.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/confirm/catalogue.h"
#include "triage/confirm/eager_causes.h"
#include "triage/confirm/judge.h"
#include "triage/identify/program_terms.h"

namespace gradiff {
namespace {

bool compares_eager_engines(const Target& target) {
  return target.is_native() && uses_torch(target);
}

bool is_in_effect(Engines& engines, std::string_view name, const Target& target) {
  const KnownCause* known = engines.known().find(name);
  return known != nullptr && is_still_there(engines, *known, target);
}

// Whether the statement, such as `retain_grad`, is all that uses a tensor that `function` computes.
// Dynamo then makes that tensor a further result of its graph.
bool keeps_unused_tensor(const Statement& statement, const Function& function,
                         const UseCounts& counts) {
  if (statement.op->form != Form::kAction || !statement.results.empty() ||
      statement.has(Trait::kCall) || statement.has(Trait::kDifferentiates))
    return false;
  bool keeps = false;
  for_each_statement(function.body, [&](const Statement& source) {
    for_each_use(statement, [&](const Name& used) {
      keeps |= is_pure_op(source) && contains(source.results, used) && counts.at(used) == 1;
    });
  });
  return keeps;
}

// Returns the program with compiled graphs that return only the results that some caller uses.
Program without_unused_results(Program program) {
  const UseCounts counts = count_uses(program);
  // Removing a statement moves the later ones, so those go first.
  std::vector<Place> all = places(program);
  std::ranges::reverse(all);
  for (const Place& place : all) {
    if (place.owner != nullptr && keeps_unused_tensor(place.statement(), *place.owner, counts))
      replace(place, {});
  }
  // A function comes after those that it calls, so this order reaches the callers first.
  for (size_t f = program.functions.size(); f-- > 0;) {
    Function& function = program.functions[f];
    const bool may_change = is_only_called(program, function);
    for (size_t i = function.returns.size(); may_change && i-- > 0;) {
      bool is_wanted = function.returns.size() == 1;
      for_each_statement(std::as_const(program), [&](const Statement& each) {
        const bool calls_it = each.has(Trait::kCall) && each["function"].name() == function.name;
        is_wanted |= calls_it && i < each.results.size() && is_used(program, each.results[i]);
      });
      if (!is_wanted) remove_result(program, function, i);
    }
    // At a graph break, a tensor that nothing uses can become a result of the first graph.
    remove_dead_ops(program, function.body);
  }
  return program;
}

// Whether the divergence could come from a compiled backward getting zeros, where eager has None,
// for an output without a gradient. Any op can turn those zeros into NaN, and a custom backward can
// turn them into any value.
bool may_come_from_zeros(const Diverging& found) {
  const Divergence& divergence = found.divergence();
  if (divergence.kind == DivergenceKind::kStructure)
    return divergence.symptom.in_gradient && divergence.symptom.replaces_none();
  return divergence.kind == DivergenceKind::kGradient &&
         (uses(found.program, Trait::kCustomBackward) ||
          (found.judgement.figures && std::isnan(found.judgement.figures->compiled)));
}

// Whether one of several backward passes, run alone, gives the diverging tensor a gradient of NaN
// where eager gives it none. The results that only the other passes use then count as unused.
bool one_backward_alone_gives_nan(Engine& engine, const Diverging& found, const Target& target) {
  const auto is_backward = [](const Statement& each) { return each.has(Trait::kDifferentiates); };
  const int count = static_cast<int>(std::ranges::count_if(found.program.main, is_backward));
  for (int kept = 0; count > 1 && kept < count; ++kept) {
    Program alone = found.program;
    int seen = 0;
    std::erase_if(alone.main,
                  [&](const Statement& each) { return is_backward(each) && seen++ != kept; });
    if (!passes(alone, target.device, Strictness::kLenient)) continue;
    const std::optional<Divergence> divergence = judge(engine, alone, target).divergence;
    if (divergence && divergence->label == found.divergence().label &&
        divergence->symptom.type == Symptom::Type::kZerosAndNansForNone)
      return true;
  }
  return false;
}

bool comes_from_unused_results(Engine& engine, const Diverging& found, const Target& target) {
  if (uses_native(target) || !may_come_from_zeros(found)) return false;
  if (found.divergence().symptom.is_non_finite() &&
      one_backward_alone_gives_nan(engine, found, target))
    return true;
  Program all = found.program;
  make_names_unique(all);
  const Program fewer = without_unused_results(all);
  return fewer != all && passes(fewer, target.device, Strictness::kLenient) &&
         judge(engine, fewer, target).agrees_after(found.judgement);
}

// Runs the program again with its backward autocast assumptions made true. If the divergence goes
// away, a false assumption was the cause. If it stays, the corrected program shows another bug.
Diverging with_assumptions_tested(Engines& engines, Engine& engine, Diverging found,
                                  const Target& target) {
  Program truthful = with_true_assumptions(found.program, target.device);
  const bool one_context_each = !may_assume_falsely(truthful, target.device);
  if (!one_context_each) truthful = with_backward_outside_autocast(found.program);
  if (!passes(truthful, target.device, Strictness::kLenient)) return found;
  // A `backward_pass_autocast` in the user's `--config` is dropped, because it would override the
  // corrected assumption.
  Target plain = target;
  std::erase_if(plain.settings,
                [](const Setting& each) { return each.name.ends_with(".backward_pass_autocast"); });
  const Judgement judgement = judge(engine, truthful, plain);
  if (judgement.diverges())
    return {truthful, judgement, recognise_cause(engines, engine, truthful, judgement, plain)};
  if (!judgement.agrees_after(found.judgement)) return found;

  std::vector<std::string> values;
  for (const auto& [name, truth] :
       backward_truths(check(found.program, target.device, Strictness::kLenient))) {
    append_unique(values, assumption_in_python(assumption_for(truth.contexts[0]), target));
  }
  found.cause = engines.known().false_assumption(
      one_context_each ? std::optional(join(values, " or, as each call needs, ")) : std::nullopt);
  return found;
}

// Whether `rest`, a program that has lost an option, now diverges silently in another way than
// `before` and for a known cause. The first divergence then only hid that one.
bool shows_another_cause(Engines& engines, Engine& engine, const Diverging& rest,
                         const Judgement& before, const Target& target) {
  return rest.judgement.diverges() && rest.divergence().kind != DivergenceKind::kException &&
         !is_same_failure(before.divergence.value(), rest.judgement) &&
         find_cause(engines, engine, rest, target).cause;
}

}  // namespace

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

std::optional<Cause> recognise_eager_fault(Engines& engines, Engine& engine, const Program& program,
                                           const Judgement& judgement, const Target& target) {
  const auto name = eager_inconsistency(engine, program, judgement, target);
  return name && is_in_effect(engines, *name, target) ? engines.known().tried(*name) : std::nullopt;
}

std::optional<Cause> recognise_cause(Engines& engines, Engine& engine, const Program& program,
                                     const Judgement& judgement, const Target& target) {
  if (judgement.blames_custom_op()) return std::nullopt;
  if (compares_eager_engines(target))
    return recognise_eager_fault(engines, engine, program, judgement, target);
  // The known causes that remain to be tried all lie between PyTorch's compiler and its eager
  // engine, so they cannot explain a divergence that involves a native engine.
  if (uses_native(target)) return std::nullopt;
  return engines.known().recognise(
      judgement, names_used(program), engines.pool().torch_version(),
      [&](const Cure& cure) {
        const Diverging rest{cure.applied_to(program),
                             judge_with_cure(engine, program, target, cure)};
        const bool drops_option = cure.settings.empty() && rest.program != program;
        return drops_option && shows_another_cause(engines, engine, rest, judgement, target)
                   ? Judgement{}
                   : rest.judgement;
      },
      [&](const KnownCause& known) { return is_still_there(engines, known, target); });
}

Diverging find_cause(Engines& engines, Engine& engine, Diverging found, const Target& target) {
  if (found.judgement.blames_custom_op()) return found;
  found.cause = recognise_cause(engines, engine, found.program, found.judgement, target);
  if (!found.cause && comes_from_unused_results(engine, found, target) &&
      is_in_effect(engines, kZerosCause, target))
    found.cause = engines.known().unused_outputs();
  // The autocast assumption is tested only if no cause has been found and the assumption may be
  // false. A comparison of native eager with PyTorch eager compiles nothing, and so has no such
  // assumption.
  if (found.cause || compares_eager_engines(target) ||
      !may_assume_falsely(found.program, target.device) ||
      !is_in_effect(engines, kAssumptionCause, target))
    return found;
  return with_assumptions_tested(engines, engine, std::move(found), target);
}

}  // namespace gradiff
