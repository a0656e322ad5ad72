#include "fuzz/triage/triager.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "program/constructs/values/opaque.h"
#include "program/ir/edit.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "triage/confirm/catalogue.h"
#include "triage/confirm/first_backend.h"
#include "triage/confirm/judge.h"
#include "triage/identify/frozen_key.h"
#include "triage/identify/signature.h"
#include "triage/reduce/outputs.h"

namespace gradiff {
namespace {

// When the campaign's time is up, a reduction that is under way may go on for this many seconds.
// Explaining the resulting finding then gets this many seconds again.
constexpr double kGraceSeconds = 15;
// At most this many divergences with the same symptom or finding id wait for triage. More would be
// unlikely to show a new bug, and would fill the disk.
constexpr size_t kMostWaitingAlike = 100;
// Exceptions, crashes and hangs on Inductor get at most this part of triage's time. Users notice
// those bugs by themselves, so the time is better spent on searching for silent ones.
constexpr double kShareOfFailures = 0.2;

bool is_silent(const Divergence& divergence) {
  const DivergenceKind kind = divergence.kind;
  return finding_kind(divergence) == kMissingError ||
         (kind != DivergenceKind::kException && kind != DivergenceKind::kCrash &&
          kind != DivergenceKind::kHang);
}

bool has_custom_ops_of(EnginePool& pool, const Program& program) {
  return std::ranges::all_of(custom_ops_in(program), [&](const std::string& name) {
    return pool.torch() != nullptr && contains(pool.torch()->info().custom_ops, name);
  });
}

// Returns the smallest slice around the diverging tensor that diverges in the same way, or else
// `found`. Most of a batched program has nothing to do with its divergence, and would make every
// later experiment slow and every comparison with earlier findings vague.
Diverging narrowed(Engine& engine, Diverging found, const Target& target) {
  constexpr size_t kMostSlicesTried = 4;
  constexpr int kFewOps = 8;
  const Divergence& divergence = found.divergence();
  if (divergence.label.empty() || op_count(found.program) <= kFewOps) return found;
  Program whole = found.program;
  make_names_unique(whole);
  std::vector<Program> slices = slices_for(whole, divergence.label, target.device);
  // The last slice is the largest and the likeliest to diverge, so it is always among those tried.
  if (slices.size() > kMostSlicesTried)
    slices.erase(slices.begin() + kMostSlicesTried - 1, slices.end() - 1);
  try {
    for (Program& slice : slices) {
      Judgement judgement = judge(engine, slice, target);
      if (is_same_failure(divergence, judgement)) return {std::move(slice), std::move(judgement)};
    }
  } catch (const Interrupted&) {
    // The campaign is ending, and the whole program must still be saved as pending.
    return found;
  }
  return found;
}

}  // namespace

Triager::Triager(const Plan& plan, Engines& engines, const Store& store, const Channel& supervisor,
                 const Stopwatch& clock)
    : plan_(plan),
      engines_(engines),
      store_(store),
      supervisor_(supervisor),
      clock_(clock),
      engine_(engines.pool().make_engine()) {
  unsigned index = 0;
  for (Suspect& waiting : store.pending()) {
    const bool runnable = std::ranges::count(plan.targets, waiting.backend, &Target::backend) > 0 &&
                          has_custom_ops_of(engines.pool(), waiting.program);
    if (runnable && index++ % plan.jobs == plan.job)
      queue_.push({std::move(waiting), "left by an earlier run", DivergenceKind::kStructure});
  }
}

void Triager::add_counts(Counts& counts) const {
  counts.triage_seconds +=
      seconds_ + (current_investigation_ ? current_investigation_->seconds() : 0);
  counts.flaky += flaky_;
}

bool Triager::is_reduced_finding(const std::string& id) {
  if (reduced_ids_.contains(id)) return true;
  const std::optional<Finding> finding = store_.find(id);
  return finding && finding->reduced && reduced_ids_.insert(id).second;
}

void Triager::add_hit(const std::string& id, const Program& hit) {
  store_.add_hit(id, hit);
  // Another job or an earlier run may have stored the finding.
  if (const auto reduced = repeats_.knows(id) ? std::nullopt : store_.load_case(id))
    repeats_.add_finding(id, *reduced);
  repeats_.add_hit(id);
}

const KnownCause* Triager::catalogue_entry_of(const Finding& finding) const {
  if (finding.causes.empty()) return nullptr;
  const KnownCause* known = engines_.known().find(finding.causes[0]);
  return known != nullptr && !known->priority && !known->pattern.empty() ? known : nullptr;
}

std::string Triager::finding_repeated_by(Engine& engine, const Diverging& found,
                                         const Target& target, const std::string& id) {
  if (is_reduced_finding(id)) return id;
  const auto [first, end] = catalogued_.equal_range(id);
  const auto repeated = std::find_if(first, end, [&](const auto& entry) {
    return fits_and_is_cured(engine, *entry.second.known, found, target);
  });
  return repeated == end ? "" : repeated->second.id;
}

bool Triager::take(Engine& search, Diverging found, const Target& seen_on,
                   const std::deque<Program>& before) {
  const Stopwatch watch;
  if (plan_.triage_share > 0) found = narrowed(search, std::move(found), seen_on);
  found = find_cause(engines_, search, std::move(found), seen_on);
  const Divergence& divergence = found.divergence();
  has_seen_false_assumption_ |= found.cause_name() == kAssumptionCause;
  const bool has_id = is_identified_before_reduction(divergence, found.cause_name());
  const std::string similarity_key =
      has_id ? signature_of(found.program, seen_on, divergence, found.cause_name(), "")
                   .id(seen_on.device)
             : frozen_key(divergence.symptom);
  std::string repeated = has_id ? finding_repeated_by(search, found, seen_on, similarity_key) : "";
  // An older release may have stored this error without its cause. The hit then counts under that
  // id, which keeps any mark that a user gave it.
  if (found.cause && divergence.symptom.eager_fails) {
    const std::string old_id =
        signature_of(found.program, seen_on, divergence, "", "").id(seen_on.device);
    if (is_reduced_finding(old_id)) repeated = old_id;
  }
  const bool is_hit = !repeated.empty();
  const size_t alike = queue_.count(similarity_key);
  if (is_hit) {
    add_hit(repeated, found.program);
  } else if (alike < kMostWaitingAlike) {
    const auto baseline = engines_.on_baseline(found.program, seen_on, found.judgement);
    const bool is_old = baseline && baseline->diverges();
    TriageQueue::Entry entry{{std::move(found.program), seen_on.backend, !found.cause && !is_old,
                              is_old ? "" : found.cause_name()},
                             similarity_key,
                             divergence.kind,
                             {before.begin(), before.end()},
                             is_silent(divergence)};
    store_.add_pending(entry.suspect);
    if (const auto id = queue_.finding_like(entry)) repeats_.add_hit(*id);
    queue_.push(std::move(entry));
  }
  seconds_ += watch.seconds();
  return !is_hit && alike == 0;
}

bool Triager::has_time() const { return !plan_.seconds || clock_.seconds() < *plan_.seconds; }

TriageQueue::Scope Triager::affordable() const {
  if (!plan_.seconds) return TriageQueue::Scope::kAll;
  const double allowed = plan_.triage_share * clock_.seconds();
  if (seconds_ > allowed) return TriageQueue::Scope::kUrgent;
  return failure_seconds_ > kShareOfFailures * allowed ? TriageQueue::Scope::kSilent
                                                       : TriageQueue::Scope::kAll;
}

void Triager::work() {
  while (plan_.triage_share > 0 && has_time()) {
    std::optional<TriageQueue::Entry> entry = queue_.take(affordable());
    if (!entry) return;
    const bool is_costly_failure =
        !entry->is_silent && backend_named(entry->suspect.backend).is_inductor;
    current_investigation_.emplace();
    activity_ = "confirming a divergence";
    investigate_one(*std::move(entry));
    deadline_.reset();
    activity_.clear();
    const double seconds = std::exchange(current_investigation_, std::nullopt)->seconds();
    seconds_ += seconds;
    failure_seconds_ += is_costly_failure ? seconds : 0;
  }
}

// Returns the simplest of the campaign's targets that shows the entry's divergence. For example, a
// divergence seen on Inductor is investigated on the faster aot_eager if it shows there too.
const Target& Triager::cheapest_target(const TriageQueue::Entry& entry) {
  const auto planned = [&](const std::string& backend) {
    return std::ranges::find(plan_.targets, backend, &Target::backend);
  };
  return *planned(
      first_backend(entry.suspect.backend, entry.kind, nullptr, [&](const std::string& backend) {
        const auto lower = planned(backend);
        return lower == plan_.targets.end()
                   ? Judgement{}
                   : judge(*engine_, entry.suspect.program, with_quick_build(*lower));
      }));
}

void Triager::investigate_one(TriageQueue::Entry entry) {
  const auto allow = [&](double seconds) {
    if (plan_.seconds)
      deadline_ = std::min(clock_.seconds() + seconds,
                           std::max(*plan_.seconds, clock_.seconds()) + kGraceSeconds);
  };
  // While the divergence is being confirmed, the only deadline is the campaign's end, because
  // confirming a hang takes a whole timeout. The limit on reduction time starts when reduction
  // does.
  allow(std::numeric_limits<double>::infinity());
  const Target& target = cheapest_target(entry);
  const double reduction_limit = target.backend_record().cost.reduction_seconds;
  bool is_reducing = false;
  const auto on_progress = [&](int ops) {
    if (!std::exchange(is_reducing, true) && has_time()) allow(reduction_limit);
    activity_ = "reducing, " + counted(ops, "op") + " left";
  };
  const auto on_reduced = [&] {
    activity_ = "explaining a finding";
    allow(std::numeric_limits<double>::infinity());
  };
  const auto duplicate_of = [&](const Diverging& kept, const Target& shown_on,
                                const std::string& id) {
    return finding_repeated_by(*engine_, kept, shown_on, id);
  };
  const InvestigationOptions options{.reduction = {.seeks_source = true,
                                                   .saves_compiles = true,
                                                   .on_progress = on_progress,
                                                   .duplicate_of = duplicate_of},
                                     .with_same = plan_.with_same,
                                     .keeps_unfinished = false,
                                     .on_reduced = on_reduced};
  const Suspect suspect = entry.suspect;
  Investigation result = Flaky{};
  try {
    result = investigate(engines_, {&engine_, 1}, suspect.program, target, options);
  } catch (const Interrupted&) {
    throw;
  } catch (const EnvironmentError&) {
    throw;
  } catch (const std::exception& bug) {
    // Investigating this program hit a bug in gradiff. Move the program to flaky/, because if it
    // stayed in pending/, every later job would pick it up and hit the same bug.

    send_message(supervisor_,
                 job_message::Remark{fmt::format(
                     "internal error, please report it with the case in flaky/: {}", bug.what())});
  }
  if (const auto* found = std::get_if<Case>(&result)) {
    // An older release may have stored this bug without its cause. The hit then counts under that
    // id, which keeps any mark that a user gave it.
    const bool is_stored = catalogue_entry_of(found->finding) != nullptr &&
                           is_reduced_finding(found->id_without_cause);
    if (!is_stored) return store_case(entry, *found);
    result = Duplicate{found->id_without_cause};
  }
  if (const auto* duplicate = std::get_if<Duplicate>(&result)) {
    add_hit(duplicate->id, suspect.program);
  } else if (const auto* unfinished = std::get_if<Unfinished>(&result)) {
    entry.suspect.program = unfinished->smallest;
    store_.add_pending(entry.suspect);
    const bool is_unchanged = entry.suspect.program == suspect.program;
    queue_.push(std::move(entry));
    if (is_unchanged) return;
  } else {
    ++flaky_;
    store_.add_flaky(suspect, entry.before);
  }
  store_.remove_pending(suspect);
}

void Triager::store_case(const TriageQueue::Entry& entry, const Case& found) {
  const Finding& finding = found.finding;
  if (const KnownCause* known = catalogue_entry_of(finding); known != nullptr && finding.reduced)
    catalogued_.emplace(found.id_without_cause, Catalogued{known, finding.id});
  queue_.learn(entry.similarity_key, finding.id, found.program);
  repeats_.add_hit(finding.id);
  if (finding.reduced) repeats_.add_finding(finding.id, found.program);
  // If a newer gradiff stored this finding, this version must not change it. The divergence stays
  // in pending/, so that the newer gradiff can count it as a hit.
  if (!store_.can_write(finding.id)) return;
  if (store_.add(found, entry.suspect.program)) {
    send_message(supervisor_, job_message::Remark{
                                  fmt::format("found {} ({}, {}): {}", finding.id, finding.state(),
                                              counted(finding.op_count, "op"), finding.title),
                                  finding.id});
  }
  // If the campaign's time ran out during reduction, the divergence stays in pending/, so that the
  // next run in this campaign folder finishes reducing it.
  if (finding.reduced || has_time()) store_.remove_pending(entry.suspect);
  for (const TriageQueue::Entry& alike : queue_.take_all(finding.reduced ? finding.id : "")) {
    add_hit(finding.id, alike.suspect.program);
    store_.remove_pending(alike.suspect);
  }
}

}  // namespace gradiff
