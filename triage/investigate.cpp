#include "triage/investigate.h"

#include <optional>
#include <utility>
#include <vector>

#include "program/target/block_sizes.h"
#include "support/interrupt.h"
#include "triage/explain/explain.h"
#include "triage/identify/signature.h"
#include "triage/report/short_names.h"
#include "triage/report/write_up.h"

namespace gradiff {
namespace {

// Reduces the confirmed program. A smaller program may show an earlier symptom of the same bug,
// such as the wrong dtype behind a wrong value. That program is then confirmed and reduced in turn,
// so that one bug becomes one finding. Returns all the reductions, the latest first.
std::vector<Reduction> reduce_to_source(Engines& engines,
                                        std::span<const std::unique_ptr<Engine>> workers,
                                        const Confirmed& confirmed,
                                        const ReductionOptions& options) {
  std::vector<Reduction> reductions{reduce_confirmed(engines, workers, confirmed, options)};
  while (const std::optional<Program>& source = reductions.front().source) {
    const auto nearer = confirm(engines, *workers[0], *source, confirmed.target);
    if (std::holds_alternative<Flaky>(nearer)) break;
    Reduction next = reduce_confirmed(engines, workers, std::get<Confirmed>(nearer), options);
    next.seconds += reductions.front().seconds;
    reductions.insert(reductions.begin(), std::move(next));
  }
  return reductions;
}

bool has_final_id(const Reduction& reduction) {
  const Diverging& found = reduction.original.found;
  return reduction.complete ||
         is_identified_before_reduction(found.divergence(), found.cause_name());
}

// A program that may become the stored case, if it diverges on `target` in a fresh process.
struct CaseCandidate {
  const Diverging& found;
  const Target& target;
  bool is_reduced;
};

// Lists what to try storing as the finding's case, best first: the reduced program on the original
// backend, the reduced program on the simplest backend, and the unreduced program. The first may
// not diverge, because reduction ran on the simplest backend and in a process that had run other
// programs.
std::vector<CaseCandidate> case_candidates(const Reduction& reduction) {
  const Confirmed& original = reduction.original;
  return {{reduction.smallest, original.target, reduction.complete},
          {reduction.smallest, original.simplest, reduction.complete},
          {original.found, original.target, false}};
}

Program as_stored(Program program, bool with_short_names) {
  program.expectations.clear();
  if (with_short_names) give_short_names(program);
  // Line numbers in the original file would mislead a reader of the reduced program.
  for_each_statement(program, [](Statement& statement) { statement.location = {}; });
  return program;
}

// Builds a finding's case after Ctrl-C, from the judgement that the reduction already has, without
// running anything.
Case interrupted_case(EnginePool& pool, const Diverging& found, const Confirmed& original,
                      bool with_same) {
  const Target& target = original.target;
  Explanation explanation{found.judgement, original.simplest.backend};
  if (found.cause) explanation.causes.push_back(*found.cause);
  if (target.is_interpreted()) explanation.interpreter = {block_sizes_of(found.program, target)};
  Case kept = write_up_without_running(pool, {found.program, target, explanation}, with_same);
  kept.finding.reduced = false;
  kept.finding.explanation.emplace_back(
      "The reduction was interrupted, so this case has not been confirmed in a fresh process. "
      "Reduce its case.prog to finish the work.");
  return kept;
}

// Explains and writes up the first program from `case_candidates` that diverges in a fresh process.
// Returns nothing if none does.
std::optional<Case> explain_and_write_up(Engines& engines, Engine& engine,
                                         const Reduction& reduction,
                                         const InvestigationOptions& options) {
  for (const CaseCandidate& candidate : case_candidates(reduction)) {
    try {
      const Program program = as_stored(candidate.found.program, options.with_short_names);
      const Explanation explanation = explain(engines, engine, program, candidate.target);
      if (!explanation.judgement.diverges()) continue;
      Case found =
          write_up(engines, engine, {program, candidate.target, explanation}, options.with_same);
      found.finding.reduced = candidate.is_reduced;
      if (!candidate.is_reduced) {
        found.finding.explanation.emplace_back(
            "This case is not fully reduced. `gradiff reduce` may shrink its case.prog further.");
      }
      return found;
    } catch (const Interrupted&) {
      if (!options.keeps_interrupted) throw;
      return interrupted_case(engines.pool(), candidate.found, reduction.original,
                              options.with_same);
    }
  }
  return std::nullopt;
}

}  // namespace

Investigation investigate(Engines& engines, std::span<const std::unique_ptr<Engine>> workers,
                          const Program& program, const Target& target,
                          const InvestigationOptions& options) {
  Engine& engine = *workers[0];

  const auto confirmed = confirm(engines, engine, program, target);
  if (const auto* flaky = std::get_if<Flaky>(&confirmed)) return *flaky;

  const std::vector<Reduction> reductions =
      reduce_to_source(engines, workers, std::get<Confirmed>(confirmed), options.reduction);
  const Reduction& nearest = reductions.front();
  if (!nearest.duplicate_of.empty()) return Duplicate{nearest.duplicate_of};
  if (!has_final_id(nearest) && !options.keeps_unfinished)
    return Unfinished{nearest.smallest.program};
  if (options.on_reduced) options.on_reduced();

  for (const Reduction& reduction : reductions) {
    std::optional<Case> found = explain_and_write_up(engines, engine, reduction, options);
    if (!found) continue;
    found->finding.reduction_seconds = reduction.seconds;
    return *std::move(found);
  }
  return Flaky{inconclusive("it diverged once, but not again in a fresh process")};
}

}  // namespace gradiff
