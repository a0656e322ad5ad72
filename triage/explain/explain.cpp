#include "triage/explain/explain.h"

#include <memory>

#include "program/target/block_sizes.h"
#include "runtime/native/engine.h"
#include "runtime/paired_trial.h"
#include "triage/confirm/catalogue.h"
#include "triage/confirm/first_backend.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

// Runs the program on gradiff's native eager engine, and returns which of PyTorch's runs it agrees
// with: "eager", "compiled" or "neither". Returns "" if it agrees with both, or if any of the runs
// failed.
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

}  // namespace

Explanation explain(Engines& engines, Engine& engine, const Program& program,
                    const Target& target) {
  engine.restart();
  engine.discard_compiled_code();
  const std::unique_ptr<Trial> trial = engine.prepare(program, target);
  const Observations eager = trial->run(Side::kEager);
  const Observations compiled = trial->run(Side::kCompiled);
  Explanation explanation{judge(*trial, eager, compiled)};
  // The op was checked on its own, so no backend has a part in its fault.
  if (explanation.judgement.blames_custom_op()) return explanation;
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
  if (explanation.causes.empty()) {
    Target simplest = target;
    simplest.backend = explanation.first_backend;
    auto cause = match_catalogue(engines, engine, {program, explanation.judgement}, simplest);
    if (!cause && !uses_native(target))
      cause = recognise_eager_fault(engines, engine, program, explanation.judgement, target);
    if (cause) explanation.causes.push_back(*std::move(cause));
  }
  explanation.draws_random = eager.steps[0].drew_random || compiled.steps[0].drew_random;
  if (!uses_native(target))
    explanation.native_agrees_with = native_opinion(program, target.device, eager, compiled);
  explanation.versions = engines.on_other_versions(program, target);
  return explanation;
}

}  // namespace gradiff
