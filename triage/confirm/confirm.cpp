#include "triage/confirm/confirm.h"

#include <string>
#include <utility>

#include "triage/confirm/first_backend.h"
#include "triage/confirm/judge.h"

namespace gradiff {

std::variant<Confirmed, Flaky> confirm(Engines& engines, Engine& engine, const Program& program,
                                       const Target& target) {
  engine.restart();
  Judgement fresh = judge(engine, program, target);
  if (!fresh.diverges()) return Flaky{std::move(fresh)};
  Diverging found = find_cause(engines, engine, {program, std::move(fresh)}, target);

  const auto judge_on = [&](const std::string& backend) {
    Target simpler = target;
    simpler.backend = backend;
    Judgement judgement = judge(engine, found.program, simpler);
    return is_same_failure(found.divergence(), judgement) ? judgement : Judgement{};
  };
  Target simplest = target;
  simplest.backend =
      first_backend(target.backend, found.divergence().kind, engines.pool().torch(), judge_on);
  return Confirmed{std::move(found), target, std::move(simplest)};
}

bool is_same_failure(const Divergence& original, const Judgement& judgement) {
  if (!judgement.diverges() || judgement.divergence->kind != original.kind) return false;
  return original.symptom.is_non_finite() || original.symptom == judgement.divergence->symptom;
}

}  // namespace gradiff
