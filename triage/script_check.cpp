#include "triage/script_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "oracles/comparison.h"
#include "oracles/outcome.h"
#include "program/assumption.h"
#include "program/lifter.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/text.h"
#include "triage/judge.h"

namespace gradiff {
namespace {

bool mentions_any(const Failure& failure, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return failure.message.find(phrase) != std::string::npos || failure.type == phrase;
  });
}

// What the eager run alone decides.
std::optional<Judgement> judge_eager(const PyTorch& torch, const Observations& eager) {
  const std::optional<Failure>& failure = eager.failure();
  if (!failure) {
    if (eager.calls > 0 || eager.steps.size() > 1) return std::nullopt;
    return Judgement{Verdict::kNotCompiled,
                     "the script never calls anything that went through torch.compile"};
  }
  const std::string where = at_line(failure->line);
  if (torch.info().gpu.empty() &&
      mentions_any(*failure, {"NVIDIA driver", "CUDA enabled", "No CUDA GPUs", "CUDA driver"})) {
    throw EnvironmentError(
        fmt::format("the script needs a GPU{}, and PyTorch finds none here: {}\nRun it on a "
                    "machine with one, or move its tensors to the CPU. --device cpu and --backend "
                    "inductor_triton hide any GPU.",
                    where, describe(*failure)));
  }
  if (failure->kind == Failure::Kind::kHang) {
    return Judgement{
        Verdict::kInconclusive,
        fmt::format("the script hangs in eager: {}; if it is only slow, raise --timeout",
                    failure->message)};
  }
  if (failure->kind == Failure::Kind::kOutOfMemory) {
    return Judgement{Verdict::kInconclusive,
                     fmt::format("the script takes {} in eager; raise --memory", failure->message)};
  }
  if (failure->kind == Failure::Kind::kNoMemoryLeft) return out_of_memory(*failure);
  if (eager.steps.size() > 1 && failure->kind == Failure::Kind::kException) return std::nullopt;
  const std::string when =
      failure->kind == Failure::Kind::kCrash ? "" : " before any compiled call";
  return Judgement{Verdict::kInvalid, fmt::format("the script fails in eager{}{}: {}", when, where,
                                                  describe(*failure))};
}

// The value of `backward_pass_autocast` that is true for the script, if there is one.
std::optional<std::string> true_assumption(const Script::Facts& facts) {
  if (facts.backward_contexts.size() != 1) return std::nullopt;
  const std::string& context = facts.backward_contexts[0];
  if (context == "off") return assumption_in_python(assumption_for({}), {});
  return assumption_in_python(
      assumption_for(find_dtype(context.substr(context.find('.') + 1))),
      {.device = context.starts_with("cuda") ? Device::kCuda : Device::kCpu});
}

// The most capable backend that the script names: the top of its ladder.
std::string named_backend(const Script::Facts& facts) {
  for (const char* backend : {"inductor", "aot_eager_decomp_partition", "aot_eager"}) {
    if (contains(facts.backends, backend)) return backend;
  }
  return facts.backends.empty() || facts.backends[0].empty() ? "the script's own backend"
                                                             : facts.backends[0];
}

void add_notes(const Script& script, const Observations& eager, const Observations& compiled,
               ScriptReport& report) {
  std::vector<int> lines = script.failed_comparisons();
  if (compiled.failure() && compiled.failure()->own_check && !eager.failure())
    lines.push_back(compiled.failure()->line);
  if (!lines.empty()) {
    report.notes.push_back(
        fmt::format("The script's own check{} fails when compiled{}.", at_line(lines[0]),
                    report.explanation.judgement.agrees() ? ", but only through rounding" : ""));
  }
  if (eager.failure() && report.explanation.judgement.agrees()) {
    report.notes.push_back(
        fmt::format("The script fails in eager too{} ({}), so only what comes before was compared.",
                    at_line(eager.failure()->line), describe(*eager.failure())));
  }
  if (script.facts().stopped_at_limit) {
    report.notes.push_back(fmt::format(
        "Only the first {} compiled calls and backward passes were compared.", eager.steps.size()));
  }
}

ScriptReport check_once(PyTorch& torch, const KnownCauses& known, Script& script,
                        const Observations& eager, const Target& target) {
  ScriptReport report{
      .backend = target.backend.empty() ? named_backend(script.facts()) : target.backend,
      .steps = static_cast<int>(eager.steps.size())};
  if (auto decided = judge_eager(torch, eager)) {
    report.explanation = {*std::move(decided)};
    return report;
  }
  if (contains(torch.info().backends, report.backend))
    torch.prepare({report.backend}, script.facts().uses_gpu ? Device::kCuda : Device::kCpu);
  const std::unique_ptr<Trial> trial = script.trial(target);
  const Observations compiled = trial->run(Side::kCompiled);
  Comparison comparison(eager, compiled);
  report.explanation = {judge(*trial, comparison)};
  if (target.is_interpreted()) report.explanation.interpreter = {target.block_sizes};
  add_notes(script, eager, compiled, report);
  // Float64 runs of a whole model take minutes, so experiments reuse the envelope.
  const auto judge_on = [&](const Target& variant) {
    return comparison.retest(script.trial(variant)->run(Side::kCompiled));
  };
  Explanation& explanation = report.explanation;
  if (explanation.judgement.agrees() && script.facts().draws) {
    // Users do not set `fallback_random`. Without it values cannot be compared, but all else can.
    const auto judge_without_values = [&](const std::string& backend) {
      Target as_used = target;
      as_used.backend = backend;
      as_used.settings.push_back({"torch._inductor.config.fallback_random", "False"});
      const Observations unseeded = script.trial(as_used)->run(Side::kCompiled);
      return Comparison(eager, unseeded).judgement();
    };
    if (Judgement judgement = judge_without_values(target.backend); judgement.diverges()) {
      explanation.first_backend =
          first_backend(report.backend, *judgement.divergence, &torch, judge_without_values);
      explanation.judgement = std::move(judgement);
    }
    return report;
  }
  if (!explanation.judgement.diverges()) return report;

  Target simplest = target;
  explanation.first_backend = first_backend(report.backend, *explanation.judgement.divergence,
                                            &torch, [&](const std::string& backend) {
                                              simplest.backend = backend;
                                              return judge_on(simplest);
                                            });
  const auto with_settings = [&](const std::vector<Setting>& more) {
    Target variant = target;
    append(variant.settings, more);
    return judge_on(variant);
  };
  const std::optional<std::string> truth = true_assumption(script.facts());
  if (auto cause =
          known.recognise(explanation.judgement, {}, torch.info().version,
                          [&](const Cure& cure) { return with_settings(cure.settings); })) {
    explanation.causes.push_back(*std::move(cause));
  } else if (truth &&
             with_settings({{"torch._functorch.config.backward_pass_autocast", *truth}}).agrees()) {
    explanation.causes.push_back(known.false_assumption(truth));
  }
  return report;
}

}  // namespace

ScriptReport check_script(PyTorch& torch, const KnownCauses& known, Script& script,
                          const Observations& eager, const Target& target) {
  constexpr int kBlockSizeChoices = 3;
  ScriptReport first = check_once(torch, known, script, eager, target);
  if (!target.is_interpreted() || !first.explanation.judgement.agrees()) return first;
  for (Target tuned = target; ++tuned.block_sizes < kBlockSizeChoices;) {
    ScriptReport report = check_once(torch, known, script, eager, tuned);
    if (!report.explanation.judgement.agrees()) return report;
  }
  first.notes.push_back(
      fmt::format("The script was compared with {} choices of block sizes.", kBlockSizeChoices));
  return first;
}

}  // namespace gradiff
