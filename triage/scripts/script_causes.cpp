#include "triage/scripts/script_causes.h"

#include <fmt/core.h>

#include "oracles/structure.h"
#include "program/check/assumption.h"
#include "program/python/lifter.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

Target with_settings(Target target, const std::vector<Setting>& more) {
  append(target.settings, more);
  return target;
}

// Returns the correct value of `backward_pass_autocast` for the script, if all its backward passes
// run under one autocast state.
std::optional<std::string> true_assumption(const Script::Facts& facts) {
  if (facts.backward_contexts.size() != 1) return std::nullopt;
  const std::string& context = facts.backward_contexts[0];
  if (context == "off") return assumption_in_python(assumption_for({}), {});
  return assumption_in_python(
      assumption_for(find_dtype(context.substr(context.find('.') + 1))),
      {.device = context.starts_with("cuda") ? Device::kCuda : Device::kCpu});
}

// Lists the identifiers and features that the script uses, such as "hook", so that they can be
// matched against the `uses` field of known causes.
std::vector<std::string> features_of(const JudgedScript& judged, const Divergence& divergence) {
  const Script::Facts& facts = judged.script.facts();
  std::vector<std::string> features = facts.identifiers;
  if (facts.adds_hooks) append(features, std::vector<std::string>{"hook", "module_hook"});
  if (contains(features, "requires_grad")) features.emplace_back("requires_grad_");
  if (contains(features, "_enter_autocast")) features.emplace_back("manual");
  const std::vector<Step>& steps = judged.eager.steps;
  const bool catches = std::any_of(steps.begin(), steps.end() - 1,
                                   [](const Step& step) { return step.failure.has_value(); });
  // A known cause that lists "try" under `uses` is about a caught error that leaves PyTorch's
  // global state changed. So a script that catches an error matches it only if the divergence is in
  // global state.
  if (catches && std::holds_alternative<witness::State>(divergence.witness))
    features.emplace_back("try");
  return features;
}

// Judges the script again with a known cause's workaround, which drops options such as
// `use_reentrant` from the script's calls. That can change the eager result too, so both runs are
// repeated.
Judgement judge_without_options(const JudgedScript& judged, const Cure& cure) {
  ScriptCommand command = judged.script.command();
  command.dropped_options = cure.dropped_options;
  Script changed(judged.torch, std::move(command));
  changed.on_progress = judged.script.on_progress;
  const Observations eager = changed.record();
  const std::unique_ptr<Trial> trial = changed.trial(with_settings(judged.target, cure.settings));
  return judge(*trial, eager, trial->run(Side::kCompiled));
}

std::optional<Cause> find_known_cause(const JudgedScript& judged, const KnownCauses& known,
                                      const Judgement& judgement, const ScriptExperiment& run) {
  const auto try_cure = [&](const Cure& cure) {
    return cure.dropped_options.empty() ? run(with_settings(judged.target, cure.settings), {})
                                        : judge_without_options(judged, cure);
  };
  if (auto cause = known.recognise(judgement, features_of(judged, judgement.divergence.value()),
                                   judged.torch.info().version, try_cure))
    return cause;
  const std::optional<std::string> truth = true_assumption(judged.script.facts());
  if (truth && try_cure({{{"torch._functorch.config.backward_pass_autocast", *truth}}}).agrees())
    return known.false_assumption(truth);
  return std::nullopt;
}

// Compiler settings and `torch.compile` options that the script chose itself, with the changes that
// undo them.
struct OwnChoices {
  std::vector<std::string> shown = {};
  std::vector<Setting> defaults = {};
  ScriptChanges changes = {};

  void add(const OwnChoices& more) {
    append(shown, more.shown);
    append(defaults, more.defaults);
    append(changes.dropped_compile_options, more.changes.dropped_compile_options);
  }
};

std::vector<OwnChoices> each_own_choice(const Script::Facts& facts) {
  std::vector<OwnChoices> choices;
  for (const auto& [setting, stock] : facts.own_settings)
    choices.push_back({{setting.name + " = " + setting.value}, {{setting.name, stock}}});
  for (const auto& [name, value] : facts.compile_options)
    choices.push_back({{fmt::format("torch.compile's {}={}", name, value)}, {}, {{name}}});
  return choices;
}

std::optional<Cause> find_own_setting(const JudgedScript& judged, const ScriptExperiment& run) {
  const auto undo = [&](const OwnChoices& choices) {
    return run(with_settings(judged.target, choices.defaults), choices.changes);
  };
  const auto blame = [](const OwnChoices& choices) {
    const std::string names = join(choices.shown, " and ");
    return Cause{.name = "own-setting",
                 .description = fmt::format("It diverges only with the script's own {}.", names),
                 .status = "found by experiment",
                 .remedy = "leave out " + names,
                 .remedy_was_tried = true};
  };
  const std::vector<OwnChoices> choices = each_own_choice(judged.script.facts());
  if (choices.empty()) return std::nullopt;
  OwnChoices all;
  for (const OwnChoices& choice : choices) all.add(choice);
  // The script first runs with all its own compiler settings undone. If it still diverges, none of
  // them is the cause. After any other verdict they are undone one at a time, since the script may
  // need one of them to compile at all.
  const Judgement without_any = undo(all);
  if (without_any.diverges()) return std::nullopt;
  for (const OwnChoices& choice : choices) {
    if (choices.size() > 1 && undo(choice).agrees()) return blame(choice);
  }
  return without_any.agrees() ? std::optional(blame(all)) : std::nullopt;
}

}  // namespace

std::vector<Cause> find_script_causes(const JudgedScript& judged, const KnownCauses& known,
                                      const Judgement& judgement, const ScriptExperiment& run) {
  std::vector<Cause> causes;
  if (auto cause = find_known_cause(judged, known, judgement, run))
    causes.push_back(*std::move(cause));
  if (auto cause = find_own_setting(judged, run)) causes.push_back(*std::move(cause));
  return causes;
}

std::optional<Cause> find_skipped_cast(const JudgedScript& judged, const Comparison& comparison) {
  const std::optional<Comparison::SkippedCast> cast = comparison.skipped_cast();
  if (!cast) return std::nullopt;
  const Setting remedy{"torch._inductor.config.emulate_precision_casts", "True"};
  const Observations with_casts =
      judged.script.trial(with_settings(judged.target, {remedy}))->run(Side::kCompiled);
  const TensorObservation* tensor = cast->step < with_casts.steps.size()
                                        ? find_tensor(with_casts.steps[cast->step], cast->label)
                                        : nullptr;
  if (tensor == nullptr || !tensor->array || !fits_grid(*tensor->array, cast->dtype))
    return std::nullopt;
  return Cause{
      .name = "skipped-cast",
      .description = fmt::format(
          "Eager rounds {} to {} on the way. Inductor drops a cast to half precision and back, so "
          "the compiled values are unrounded.",
          cast->label, torch_name(cast->dtype)),
      .status = "documented",
      .remedy = fmt::format("if that rounding is wanted, set {} = {}", remedy.name, remedy.value),
      .remedy_was_tried = true};
}

}  // namespace gradiff
