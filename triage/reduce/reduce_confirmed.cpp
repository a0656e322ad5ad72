#include "triage/reduce/reduce_confirmed.h"

#include <utility>

#include "support/clock.h"
#include "support/containers.h"
#include "support/interrupt.h"
#include "triage/confirm/judge.h"
#include "triage/identify/signature.h"
#include "triage/reduce/reducer.h"
#include "triage/reduce/same_failure.h"

namespace gradiff {
namespace {

bool fails_like(const Confirmed& confirmed, Engine& engine, const Program& program,
                const Target& target) {
  return is_same_failure(confirmed.found.divergence(), judge(engine, program, target));
}

// Looks for a target on which reduction would be faster than on `confirmed.simplest`, such as a
// passes-only run or the quick build of kernels. Returns nothing if no such target shows the
// failure.
std::optional<Target> faster_target(Engine& engine, const Confirmed& confirmed) {
  const Target& simplest = confirmed.simplest;
  std::optional<Target> passes_only = passes_only_target(simplest);
  if (passes_only && fails_like(confirmed, engine, confirmed.found.program, *passes_only))
    return passes_only;
  const Target quick = with_quick_build(simplest);
  if (quick != simplest && fails_like(confirmed, engine, confirmed.found.program, quick))
    return quick;
  return std::nullopt;
}

// Returns the id of the stored finding that `kept` repeats, or an empty string.
std::string known_id(const Diverging& kept, const Target& shown_on, const Confirmed& confirmed,
                     const ReductionOptions& options) {
  const Diverging& found = confirmed.found;
  if (!options.duplicate_of ||
      is_identified_before_reduction(found.divergence(), found.cause_name()))
    return "";
  const std::string id = signature_of(kept.program, confirmed.target, found.divergence(), "",
                                      confirmed.simplest.backend)
                             .id(confirmed.target.device);
  return options.duplicate_of(kept, shown_on, id);
}

Reduction reduce_while(SameFailure& same, std::span<const std::unique_ptr<Engine>> workers,
                       const Confirmed& confirmed, const ReductionOptions& options) {
  const auto test_on = [&](const std::unique_ptr<Engine>& worker) -> StillFails {
    return [&](const Program& candidate) { return same.test(*worker, candidate); };
  };
  std::string duplicate_of;
  const auto goes_on = [&](const Program& kept) {
    if (options.on_progress) options.on_progress(op_count(kept));
    duplicate_of = known_id({kept, same.judgement_of(kept)}, same.target(), confirmed, options);
    return duplicate_of.empty();
  };
  const bool is_quick = options.saves_compiles &&
                        (confirmed.target.is_inductor() || confirmed.target.is_third_party());
  const Reduced reduced =
      reduce(confirmed.found.program, confirmed.target.device, map_to_vector(workers, test_on),
             goes_on, is_quick ? Effort::kQuick : Effort::kFull);
  return {confirmed,
          {reduced.program, same.judgement_of(reduced.program), confirmed.found.cause},
          reduced.complete && duplicate_of.empty(),
          duplicate_of};
}

}  // namespace

Reduction reduce_confirmed(Engines& engines, std::span<const std::unique_ptr<Engine>> workers,
                           const Confirmed& confirmed, const ReductionOptions& options) {
  Engine& engine = *workers[0];
  const std::optional<Target> faster = faster_target(engine, confirmed);
  std::optional<SameFailure> same(std::in_place, engines, confirmed.found,
                                  faster.value_or(confirmed.simplest));
  const Stopwatch watch;
  Reduction reduction = reduce_while(*same, workers, confirmed, options);
  reduction.seconds = watch.seconds();
  try {
    // To save time, the program may have been reduced on a faster target, such as a passes-only
    // run. If the result does not fail on the real backend, reduce the original program again
    // there.
    if (faster && reduction.complete &&
        !fails_like(confirmed, engine, reduction.smallest.program, confirmed.simplest)) {
      reduction.smallest = confirmed.found;
      same.emplace(engines, confirmed.found, confirmed.simplest);
      reduction = reduce_while(*same, workers, confirmed, options);
      reduction.seconds = watch.seconds();
    }
    if (options.seeks_source && reduction.complete)
      reduction.source = same->source_of(reduction.smallest.program, engine);
  } catch (const Interrupted&) {
    reduction.complete = false;
  }
  return reduction;
}

}  // namespace gradiff
