#include "triage/investigate.h"

#include <nlohmann/json.hpp>

#include "program/assumption.h"
#include "program/edit.h"
#include "program/expectation.h"
#include "program/text.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/judge.h"
#include "triage/reducer.h"

namespace gradiff {
namespace {

// A NaN may become a wrong number on the way, and the reverse, with the bug unchanged.
bool same_failure(const Divergence& a, const Divergence& b) {
  const bool numeric = a.kind == DivergenceKind::kValue || a.kind == DivergenceKind::kGradient;
  return a.kind == b.kind && (numeric ? !a.symptom.starts_with("wrong") || a.symptom == b.symptom
                                      : a.symptom == b.symptom);
}

bool compiles_something(const Program& program) {
  bool compiles = false;
  for_each_statement(program, [&](const Statement& each) {
    compiles = compiles || each.is("compile") || each.is("compiled_autograd") ||
               (each.is("backward") && each.flag("compiled"));
  });
  return compiles;
}

// It diverges on this release. Later ones are expected to as well, until one is seen to be fixed.
Block expectations_for(const Target& target, const Explanation& explanation,
                       const std::string& torch_version) {
  std::vector<int> release = release_of(torch_version);
  release.resize(2);
  const Value cause = explanation.causes.empty() ? kNone : Value(Word{explanation.causes[0].name});
  return {make("expect", {"diverge"},
               {{"backend", Word{target.backend}},
                {"device", Word{std::string(name_of(target.device))}},
                {"since", Word{std::to_string(release[0]) + "." + std::to_string(release[1])}},
                {"cause", cause}}),
          make("expect", {"any"})};
}

}  // namespace

std::optional<Case> investigate(Engine& engine, Program program, const Target& target,
                                const InvestigationOptions& options, Judgement& first) {
  engine.restart();
  first = judge(engine, program, target);
  if (!first.diverges()) return std::nullopt;
  Divergence divergence = *first.divergence;
  AssumptionExperiment experiment = try_true_assumption(engine, program, target);
  if (experiment.remainder) {
    program = std::move(experiment.remainder->first);
    divergence = *experiment.remainder->second.divergence;
  }
  const bool has_cause = experiment.cause.has_value();
  const bool started_truthful = !may_assume_falsely(program, target.device);

  // Most bugs show below Inductor too, where an attempt costs a tenth as much.
  const auto on = [&](const std::string& backend) {
    Target other = target;
    other.backend = backend;
    return other;
  };
  const Target cheapest =
      on(first_backend(target.backend, divergence.kind, [&](const std::string& backend) {
        Judgement judgement = judge(engine, program, on(backend));
        return judgement.diverges() && same_failure(divergence, *judgement.divergence)
                   ? judgement
                   : Judgement{};
      }));

  const auto still_fails = [&](const Program& candidate) {
    const bool false_assumption = may_assume_falsely(candidate, target.device);
    if (!compiles_something(candidate) ||
        (has_cause ? !false_assumption : false_assumption && started_truthful))
      return false;
    engine.forget();
    const std::unique_ptr<Trial> trial = engine.prepare(candidate, cheapest);
    const Observations eager = trial->run(Side::kEager);
    if (eager.failure() && !divergence.symptom.starts_with("only eager")) return false;
    const Judgement judgement = judge(*trial, eager, trial->run(Side::kCompiled));
    const bool kept = judgement.diverges() && same_failure(divergence, *judgement.divergence);
    if (kept && options.on_progress) options.on_progress(op_count(candidate));
    return kept;
  };
  const Reduced reduced = reduce(program, target.device, still_fails);
  if (!reduced.complete && options.on_cut_short) options.on_cut_short();

  // The reduced case may have come to depend on what ran before it, or on the simpler backend.
  for (const auto& [source, where] :
       {std::pair{&reduced.program, &target}, {&reduced.program, &cheapest}, {&program, &target}}) {
    Program candidate = *source;
    candidate.expectations.clear();
    if (options.renumber) {
      make_names_unique(candidate);
      renumber(candidate);
    }
    // Its lines are no longer those of the original file.
    for_each_statement(candidate, [](Statement& statement) { statement.location = {}; });
    const Explanation explanation = explain(engine, candidate, *where);
    if (!explanation.judgement.diverges()) continue;
    Case found{make_finding(candidate, *where, explanation, options.torch_version), candidate,
               write_repro(candidate, *where, explanation, options.repro)};
    found.finding.reduced = reduced.complete && source != &program;
    found.program.expectations = expectations_for(*where, explanation, options.torch_version);
    return found;
  }
  first = {Verdict::kInconclusive, "it diverged once, but not again in a fresh process"};
  return std::nullopt;
}

void write_case(const Path& folder, const Case& found) {
  write_file(folder / "case.prog", print(found.program));
  write_file(folder / "repro.py", found.repro);
  write_file(folder / "finding.json", json_text(found.finding));
}

}  // namespace gradiff
