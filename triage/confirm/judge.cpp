#include "triage/confirm/judge.h"

namespace gradiff {

Judgement judge(Trial& trial, const Observations& eager, const Observations& compiled) {
  Comparison comparison(eager, compiled);
  return judge(trial, comparison);
}

Judgement judge(Trial& trial, Comparison& comparison) {
  const Float64Sink fold = [&](const std::string& label, int run, std::span<const double> values) {
    comparison.fold(label, run, values);
  };
  const auto settle = [&] {
    while (const std::optional<Float64Request> request = comparison.next_request()) {
      if (const auto failure = trial.run_in_float64(*request, fold)) comparison.give_up(*failure);
    }
  };
  settle();
  if (!comparison.needs_second_eager_run()) return comparison.judgement();
  const Observations eager_again = trial.run(Side::kEager);
  // `discount` sets aside the tensors that differ between two eager runs. The verdict then rests on
  // the remaining tensors, which may need more float64 runs.
  while (comparison.discount(eager_again)) settle();
  return comparison.judgement();
}

Judgement judge(Engine& engine, const Program& program, const Target& target) {
  engine.discard_compiled_code();
  const std::unique_ptr<Trial> trial = engine.prepare(program, target);
  const Observations eager = trial->run(Side::kEager);
  return judge(*trial, eager, trial->run(Side::kCompiled));
}

bool is_same_failure(const Divergence& original, const Judgement& judgement) {
  if (!judgement.diverges() || judgement.divergence->kind != original.kind) return false;
  return original.symptom.is_non_finite() || original.symptom == judgement.divergence->symptom;
}

}  // namespace gradiff
