#include "triage/confirm/confirm.h"

#include <string>
#include <utility>

#include "triage/confirm/first_backend.h"
#include "triage/confirm/judge.h"

namespace gradiff {

std::variant<Confirmed, Flaky> confirm(Engines& engines, Engine& engine, const Program& program,
                                       const Target& target) {
  engine.restart();
  // An unreduced program has many kernels, so the quick build is tried first. Only the reduced
  // program must diverge with Inductor's own build before it becomes a finding.
  Target shown_on = with_quick_build(target);
  Judgement fresh = judge(engine, program, shown_on);
  if (!fresh.diverges() && shown_on != target) {
    shown_on = target;
    fresh = judge(engine, program, shown_on);
  }
  if (!fresh.diverges()) return Flaky{std::move(fresh)};
  Diverging found = find_cause(engines, engine, {program, std::move(fresh)}, shown_on);

  const auto judge_on = [&](const std::string& backend) {
    Target simpler = target;
    simpler.backend = backend;
    Judgement judgement = judge(engine, found.program, with_quick_build(simpler));
    return is_same_failure(found.divergence(), judgement) ? judgement : Judgement{};
  };
  Target simplest = target;
  simplest.backend =
      first_backend(target.backend, found.divergence().kind, engines.pool().torch(), judge_on);
  return Confirmed{std::move(found), target, std::move(simplest)};
}

}  // namespace gradiff
