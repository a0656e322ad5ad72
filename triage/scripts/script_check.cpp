#include "triage/scripts/script_check.h"

#include <fmt/core.h>

#include <cctype>

#include "oracles/outcome.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/calls/diagnosis.h"
#include "triage/confirm/first_backend.h"
#include "triage/confirm/judge.h"
#include "triage/scripts/script_causes.h"
#include "triage/scripts/script_failures.h"
#include "triage/scripts/script_replays.h"

namespace gradiff {
namespace {

// Of the backends that the script names, returns the one with the most compiler stages, since it
// includes the stages of the others.
std::string named_backend(const Script::Facts& facts) {
  for (const Backend* each = &inductor_backend(); each->traces_backward; each = each->simpler) {
    if (contains(facts.backends, each->name)) return std::string(each->name);
  }
  return facts.backends.empty() || facts.backends[0].empty() ? "the script's own backend"
                                                             : facts.backends[0];
}

std::string capitalized(std::string text) {
  text.at(0) = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

// Runs a script compiled, and keeps everything that goes into judging that run.
struct CompiledRun {
  CompiledRun(const JudgedScript& judged, const ScriptChanges& changes, const Target& effective)
      : trial(judged.script.trial(judged.target, changes)),
        replays(judged, changes, effective),
        own_failure(failed_own_check(judged.script, judged.eager, observed())),
        comparison(judged.eager, observed(), {.enough_when_clear = RunPlan::kEnoughForBranches}) {}

  const Observations& observed() const { return replays.observed(); }

  // Judges a real model by replaying its calls, and any other script by float64 runs of all of it.
  Judgement judge_run(std::vector<std::string>& notes) {
    if (!replays.has_model() || comparison.differences().empty()) return judge(*trial, comparison);
    if (comparison.needs_second_eager_run()) comparison.discount(trial->run(Side::kEager));
    const std::optional<Judgement> otherwise = comparison.judgement_without_values();
    if (otherwise && otherwise->diverges()) return *otherwise;
    try {
      if (auto judgement = replays.judge(comparison, notes))
        return judgement->agrees() ? otherwise.value_or(*judgement) : *judgement;
    } catch (const ReplayError& error) {
      notes.push_back(fmt::format(
          "The whole script was run in float64, because its calls could not be replayed: {}.",
          error.what()));
    }
    return judge(*trial, comparison);
  }

  std::unique_ptr<Trial> trial;
  ScriptReplays replays;
  std::optional<Failure> own_failure;
  Comparison comparison;
};

class ScriptCheck {
 public:
  ScriptCheck(const JudgedScript& judged, const KnownCauses& known,
              const ScriptCheckOptions& options)
      : judged_(judged),
        known_(known),
        options_(options),
        report_{.backend = judged.target.backend.empty() ? named_backend(judged.script.facts())
                                                         : judged.target.backend,
                .steps = static_cast<int>(judged.eager.steps.size())} {}

  CheckReport run() && {
    if (auto decided = judge_eager_run(judged_.torch, judged_.eager)) {
      report_.explanation = {*std::move(decided)};
      return std::move(report_);
    }
    prepare_backend();
    if (judged_.target.is_interpreted())
      report_.explanation.interpreter = {judged_.target.block_sizes};
    say_how_far("the eager run has ended, and the compiled run has not");
    compare({});
    // For a real model, this would double the time that is spent compiling.
    if (judgement().agrees() && facts().draws && !has_model_)
      compare_with_inductors_random_numbers();
    if (judgement().agrees()) require_whole_script_was_compared();
    if (facts().stopped_at_limit) {
      report_.notes.push_back(fmt::format(
          "Only the first {} compiled calls and backward passes were compared.", report_.steps));
    }
    return std::move(report_);
  }

 private:
  const Script::Facts& facts() const { return judged_.script.facts(); }
  Judgement& judgement() { return report_.explanation.judgement; }

  Target effective_target() const {
    Target target = judged_.target;
    target.backend = report_.backend;
    target.device = facts().uses_gpu ? Device::kCuda : Device::kCpu;
    return target;
  }

  void prepare_backend() {
    if (!contains(judged_.torch.info().backends, name_in_torch(report_.backend))) return;
    judged_.torch.prepare(effective_target(), effective_target().device);
  }

  void say_how_far(const std::string& state) {
    options_.on_update({{inconclusive(state)}, report_.backend});
  }

  void compare(const ScriptChanges& changes) {
    CompiledRun compiled(judged_, changes, effective_target());
    has_model_ = compiled.replays.has_model();
    for (const CapturedCall& call : compiled.replays.calls()) {
      if (compiled.replays.has_custom_ops() &&
          blame_custom_op(compiled.replays.replayer(), call, report_))
        return;
    }
    say_how_far(
        fmt::format("both runs have ended. {} of their values differ, and it is not yet "
                    "known whether rounding explains that",
                    compiled.comparison.differences().size()));
    judgement() = compiled.judge_run(report_.notes);
    fails_when_compiled_ = compiled.observed().failure() &&
                           compiled.observed().steps.size() == judged_.eager.steps.size();
    if (compiled.own_failure && judgement().agrees()) return examine_own_check(compiled);
    if (judgement().agrees()) return explain_rounding(compiled);
    if (compiled.own_failure && !judgement().diverges())
      report_.notes.push_back(capitalized(describe_own_check(*compiled.own_failure)) + ".");
    if (!judgement().diverges()) return;
    if (!judgement().figures &&
        is_singular_by_rounding(*compiled.trial, judged_.eager, compiled.observed())) {
      judgement() = {Verdict::kInconclusive,
                     "the problem is ill-conditioned, so that rounding decides whether a matrix is "
                     "singular: " +
                         judgement().reason};
      return;
    }
    options_.on_update(report_);
    CallCheck* const replayed = compiled.replays.diverging_call();
    CallCheck* call = locate(compiled);
    // Other backends and settings are tried to explain the divergence. Those runs are judged
    // against the rounding envelope that is already known.
    explain_divergence([&](const Target& target, ScriptChanges more) {
      if (replayed != nullptr) return retest(*replayed, target, more);
      more.replaces_results = changes.replaces_results;
      return compiled.comparison.retest(judged_.script.trial(target, more)->run(Side::kCompiled));
    });
    options_.on_update(report_);
    if (call == nullptr) return;
    if (options_.wants_programs) add_programs(*call, compiled.replays.replayer());
    add_workaround(*call, report_);
  }

  // Adds the origin to the report. Returns the call that it is in, if a replay of that shows it.
  CallCheck* locate(CompiledRun& compiled) {
    const Divergence divergence = judgement().divergence.value();
    CallCheck* call = compiled.replays.diverging_call();
    // After a crash or a hang there is no process left to replay anything.
    const bool has_ended_its_process =
        divergence.kind == DivergenceKind::kCrash || divergence.kind == DivergenceKind::kHang;
    try {
      if (call == nullptr && !has_ended_its_process && !judged_.target.exports())
        call =
            compiled.replays.find_call_behind(compiled.comparison.step_of(divergence), divergence);
    } catch (const ReplayError& error) {
      report_.notes.push_back(fmt::format("The call could not be replayed: {}.", error.what()));
    }
    if (const auto& suspect = compiled.replays.suspect(); call == nullptr && suspect)
      report_.origin = {*suspect, Origin::Evidence::kNone, divergence.symptom.in_gradient};
    if (call != nullptr && !add_origin(*call, report_)) call = nullptr;
    options_.on_update(report_);
    return call;
  }

  Judgement retest(CallCheck& call, const Target& target, const ScriptChanges& changes) const {
    const bool has_other_backend = target.backend != judged_.target.backend;
    return call.retest({has_other_backend ? target.backend : "", target.settings,
                        changes.dropped_compile_options});
  }

  void add_programs(CallCheck& call, Replayer& replayer) {
    try {
      report_.programs = call.programs();
      report_.source_of_backend = replayer.source_of_backend(call.call().id);
    } catch (const ReplayError& error) {
      report_.notes.push_back(fmt::format("No program could be written: {}.", error.what()));
    }
  }

  // Finds out why an assertion in the script fails only when compiled. It reruns the script with
  // each compiled result replaced by eager's. If the assertion then passes, rounding alone made it
  // fail.
  void examine_own_check(const CompiledRun& compiled) {
    const auto on_eagers_values = [&](const Target& target, ScriptChanges changes) -> Judgement {
      changes.replaces_results = true;
      const Observations observed = judged_.script.trial(target, changes)->run(Side::kCompiled);
      const auto failure = failed_own_check(judged_.script, judged_.eager, observed);
      const bool fails_otherwise = observed.failure() && !judged_.eager.failure();
      if (!failure) return {fails_otherwise ? Verdict::kInconclusive : Verdict::kAgree};
      return {Verdict::kDiverge,
              describe_own_check(*failure) +
                  ", even if every compared tensor is given eager's values. So it sees something "
                  "else that differs, such as strides, types or other state",
              Divergence{
                  DivergenceKind::kException, {Symptom::Type::kOwnCheckFails}, "", failure->line}};
    };
    const std::string failure = describe_own_check(compiled.own_failure.value());
    const Judgement again = on_eagers_values(judged_.target, {});
    if (again.diverges() && compiled.comparison.has_python_differences()) {
      judgement().verdict = Verdict::kInconclusive;
      judgement().reason = failure +
                           ". Python numbers differ by rounding, but whether that is the reason "
                           "could not be tested";
    } else if (again.diverges()) {
      judgement() = again;
      explain_divergence(on_eagers_values);
    } else if (!again.agrees()) {
      judgement().verdict = Verdict::kInconclusive;
      judgement().reason = failure + ", and the run that was to show why fails in another way";
    } else if (judgement().verdict == Verdict::kAgree) {
      judgement() = {Verdict::kInconclusive,
                     failure + " in one run and not in the next, while no observed value differs"};
    } else {
      report_.notes.push_back(capitalized(failure) +
                              ". Rounding is the reason: the check passes when the compiled "
                              "results are replaced by eager's.");
      // If the script's failed assertion ended the compiled run, the rest of the script has not
      // been compared yet.
      if (compiled.observed().failure()) return compare_past_own_check();
      explain_rounding(compiled);
    }
  }

  void compare_past_own_check() {
    if (std::exchange(is_past_own_check_, true)) {
      judgement() = {Verdict::kInconclusive, "the script's own check fails in some runs only"};
      return;
    }
    compare({.replaces_results = true});
  }

  void explain_rounding(const CompiledRun& compiled) {
    if (!backend_named(report_.backend).is_inductor) return;
    if (auto cause = find_skipped_cast(judged_, compiled.comparison))
      report_.explanation.causes.push_back(*std::move(cause));
  }

  void explain_divergence(const ScriptExperiment& experiment) {
    Explanation& explanation = report_.explanation;
    explanation.first_backend = first_backend(report_.backend, judgement().divergence.value(),
                                              &judged_.torch, [&](const std::string& backend) {
                                                Target simpler = judged_.target;
                                                simpler.backend = backend;
                                                return experiment(simpler, {});
                                              });
    explanation.causes = find_script_causes(judged_, known_, judgement(), experiment);
    if (contains(facts().identifiers, "is_compiling")) {
      report_.notes.emplace_back(
          "The script asks is_compiling(), so the difference may be one that it intends.");
    }
  }

  // gradiff normally sets `fallback_random`, so that Inductor draws the same random numbers as
  // eager. Users do not, so this runs the script without that setting too, and compares everything
  // but the values.
  void compare_with_inductors_random_numbers() {
    const auto judge_without_values = [&](Target target, const ScriptChanges& changes) {
      target.settings.push_back({"torch._inductor.config.fallback_random", "False"});
      const Observations unseeded = judged_.script.trial(target, changes)->run(Side::kCompiled);
      return Comparison(judged_.eager, unseeded).judgement();
    };
    if (Judgement result = judge_without_values(judged_.target, {}); result.diverges()) {
      judgement() = std::move(result);
      explain_divergence(judge_without_values);
    }
  }

  void require_whole_script_was_compared() {
    if (judged_.eager.failure()) {
      judgement() = judge_early_end(judged_.eager, fails_when_compiled_, judgement());
    } else if (!facts().unreadable_type.empty()) {
      judgement() = {
          Verdict::kInconclusive,
          fmt::format("a compiled call returns a {}, whose values cannot be read. Otherwise, {}",
                      facts().unreadable_type, judgement().reason)};
    }
  }

  JudgedScript judged_;
  const KnownCauses& known_;
  const ScriptCheckOptions& options_;
  CheckReport report_;
  bool has_model_ = false;
  bool is_past_own_check_ = false;
  // Whether the compiled run ended in an error after the same number of compiled calls and backward
  // passes as the eager run made.
  bool fails_when_compiled_ = false;
};

}  // namespace

CheckReport check_script(PyTorch& torch, const KnownCauses& known, Script& script,
                         const Observations& eager, const Target& target,
                         const ScriptCheckOptions& options) {
  constexpr int kBlockSizeChoices = 3;
  CheckReport first = ScriptCheck({torch, script, eager, target}, known, options).run();
  if (!target.is_interpreted() || !first.explanation.judgement.agrees()) return first;
  for (Target tuned = target; ++tuned.block_sizes < kBlockSizeChoices;) {
    CheckReport report = ScriptCheck({torch, script, eager, tuned}, known, options).run();
    if (!report.explanation.judgement.agrees()) return report;
  }
  first.notes.push_back(
      fmt::format("The script was compared with {} choices of block sizes.", kBlockSizeChoices));
  return first;
}

}  // namespace gradiff
