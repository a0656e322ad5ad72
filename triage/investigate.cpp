#include "triage/investigate.h"

#include "program/ir/edit.h"
#include "program/target/block_sizes.h"
#include "program/target/expectation.h"
#include "runtime/torch/diagnosis.h"
#include "support/clock.h"
#include "support/containers.h"
#include "support/interrupt.h"
#include "triage/confirm/judge.h"
#include "triage/explain/signature.h"
#include "triage/reduce/reducer.h"
#include "triage/reduce/same_failure.h"
#include "triage/report/issue_draft.h"
#include "triage/report/repro.h"

namespace gradiff {
namespace {

// It diverges on this release. Later ones are expected to as well, until one is seen to be fixed,
// and from then on to agree. Nothing is known of earlier releases, other backends or other devices.
Block expectations_for(const Target& target, const std::string& cause,
                       const std::string& torch_version) {
  Statement expect =
      make("expect", {"diverge", Word{target.backend}, Word{std::string(name_of(target.device))}});
  if (!cause.empty()) expect["cause"] = Word{cause};
  if (std::vector<int> release = release_of(torch_version); uses_torch(target)) {
    release.resize(2);
    expect["since"] = Word{std::to_string(release[0]) + "." + std::to_string(release[1])};
  }
  return with_regression_guard({expect, make("expect", {"any"})});
}

// The parts of a case that need no further run.
Case case_from(EnginePool& pool, Program program, const Target& target,
               const Explanation& explanation, const InvestigationOptions& options) {
  Case found;
  // A script can show only what is between PyTorch and itself.
  if (!uses_native(target)) {
    found.repro = write_repro(program, target, explanation, {pool.describe(), options.with_same});
    found.issue = draft_issue(program, target, explanation, *pool.torch());
  }
  found.finding = make_finding(program, target, explanation, pool.torch_version());
  if (const auto& figures = explanation.judgement.figures) found.samples = figures->samples;
  program.expectations = expectations_for(target, explanation.cause_name(), pool.torch_version());
  found.program = std::move(program);
  return found;
}

std::optional<Case> write_up(Engines& engines, Engine& engine, Program program,
                             const Target& target, const InvestigationOptions& options) {
  program.expectations.clear();
  if (options.renumber) {
    make_names_unique(program);
    renumber(program);
  }
  // Its lines are no longer those of the original file.
  for_each_statement(program, [](Statement& statement) { statement.location = {}; });
  Explanation explanation = explain(engines, engine, program, target);
  if (!explanation.judgement.diverges()) return std::nullopt;

  EnginePool& pool = engines.pool();
  std::string graphs;
  if (!uses_native(target)) {
    const std::string repro =
        write_repro(program, target, explanation, {pool.describe(), options.with_same});
    const DivergenceKind kind = explanation.judgement.divergence->kind;
    const bool spoils_its_process = kind == DivergenceKind::kState ||
                                    kind == DivergenceKind::kCrash || kind == DivergenceKind::kHang;
    const bool has_parts = backend_named(explanation.first_backend).can_be_bisected;
    if (has_parts && !spoils_its_process && explanation.causes.empty()) {
      explanation.blame = bisect(*pool.torch(), repro, explanation.first_backend);
    }
    if (kind != DivergenceKind::kHang) graphs = compiler_logs(*pool.torch(), repro);
  }
  const auto baseline = engines.on_baseline(program, target, explanation.judgement);
  Case found = case_from(pool, std::move(program), target, explanation, options);
  found.graphs = std::move(graphs);
  if (baseline) found.finding.note_baseline(*baseline);
  return found;
}

// From what the reduction saw of `best`, because the user who pressed Ctrl-C will not wait for
// more.
Case interrupted_case(EnginePool& pool, const Diverging& best, const Target& target,
                      const std::string& first_backend, const InvestigationOptions& options) {
  Explanation explanation{best.judgement, first_backend};
  if (best.cause) explanation.causes.push_back(*best.cause);
  if (target.is_interpreted()) explanation.interpreter = {block_sizes_of(best.program, target)};
  Case found = case_from(pool, best.program, target, explanation, options);
  found.finding.reduced = false;
  found.finding.explanation.emplace_back(
      "The reduction was interrupted, so this case has not been confirmed in a fresh process. "
      "Reduce its case.prog to finish the work.");
  return found;
}

}  // namespace

Investigation investigate(Engines& engines,
                          std::span<const std::unique_ptr<Engine>> reduction_engines,
                          const Program& program, const Target& target,
                          const InvestigationOptions& options) {
  Engine& engine = *reduction_engines[0];
  engine.restart();
  const Judgement first = judge(engine, program, target);
  if (!first.diverges()) return outcome::Flaky{first};
  const Diverging found = find_cause(engines, engine, {program, first}, target);

  // Most bugs show below Inductor too, where an attempt costs a tenth as much.
  Target cheapest = target;
  cheapest.backend = first_backend(
      target.backend, found.divergence().kind, engines.pool().torch(),
      [&](const std::string& backend) {
        cheapest.backend = backend;
        Judgement judgement = judge(engine, found.program, cheapest);
        return is_same_failure(found.divergence(), judgement) ? judgement : Judgement{};
      });

  const auto fails_on = [&](const Program& candidate, const Target& where) {
    return is_same_failure(found.divergence(), judge(engine, candidate, where));
  };
  std::optional<Target> screen =
      options.may_use_screen ? passes_only_target(cheapest) : std::nullopt;
  if (screen && !fails_on(found.program, *screen)) screen.reset();
  // Triton's interpreter is quicker than the C++ compiler.
  if (!screen && options.may_use_screen && target.is_interpreted() && cheapest.is_inductor() &&
      !cheapest.is_interpreted())
    screen = target;

  SameFailure same(engines, found, screen.value_or(cheapest));
  const bool is_early = is_recognised_early(found.divergence(), found.cause_name());
  std::string duplicate;
  const Stopwatch watch;
  const Reduced reduced = reduce(
      found.program, target.device,
      map_to_vector(reduction_engines,
                    [&](const std::unique_ptr<Engine>& each) -> StillFails {
                      return [&](const Program& candidate) { return same.test(*each, candidate); };
                    }),
      [&](const Program& kept) {
        if (options.on_progress) options.on_progress(op_count(kept));
        const std::string id =
            signature_of(kept, target, found.divergence(), "", cheapest.backend).id(target.device);
        if (!is_early && options.is_known && options.is_known(id)) duplicate = id;
        return duplicate.empty();
      });
  const double seconds = watch.seconds();
  if (!duplicate.empty()) return outcome::Duplicate{duplicate};
  if (!reduced.complete && !is_early && !options.keeps_unfinished)
    return outcome::Unfinished{reduced.program};
  const Program* best = &reduced.program;
  try {
    if (screen && reduced.complete && !fails_on(reduced.program, cheapest)) {
      best = &found.program;
      InvestigationOptions unscreened = options;
      unscreened.may_use_screen = false;
      return investigate(engines, reduction_engines, program, target, unscreened);
    }
    if (const auto source = options.seeks_source && reduced.complete
                                ? same.source_of(reduced.program, engine)
                                : std::nullopt) {
      Investigation nearer = investigate(engines, reduction_engines, *source, target, options);
      if (auto* written = std::get_if<Case>(&nearer)) written->finding.reduction_seconds += seconds;
      if (!std::holds_alternative<outcome::Flaky>(nearer)) return nearer;
    }
    if (options.on_reduced) options.on_reduced();

    // The reduced case may have come to depend on what ran before it, or on the simpler backend.
    for (const auto& [source, where] : {std::pair{&reduced.program, &target},
                                        {&reduced.program, &cheapest},
                                        {&found.program, &target}}) {
      best = source;
      std::optional<Case> written = write_up(engines, engine, *source, *where, options);
      if (!written) continue;
      written->finding.reduced = reduced.complete && source != &found.program;
      written->finding.reduction_seconds = seconds;
      return *std::move(written);
    }
  } catch (const Interrupted&) {
    if (!options.keeps_interrupted) throw;
    Case kept = interrupted_case(engines.pool(), {*best, same.judgement_of(*best), found.cause},
                                 target, cheapest.backend, options);
    kept.finding.reduction_seconds = seconds;
    return kept;
  }
  return outcome::Flaky{
      {Verdict::kInconclusive, "it diverged once, but not again in a fresh process"}};
}

}  // namespace gradiff
