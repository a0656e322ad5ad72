#include "fuzz/triage/triager.h"

#include <fmt/core.h>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "triage/confirm/judge.h"
#include "triage/explain/signature.h"

namespace gradiff {
namespace {

// A reduction that is under way when time is up gets this long, and its write-up as long again.
constexpr double kGraceSeconds = 15;
// More of one likeness than this are unlikely to teach anything, and would fill the disk.
constexpr size_t kMostWaitingAlike = 100;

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
    const bool runnable = std::ranges::count(plan.targets, waiting.backend, &Target::backend) > 0;
    if (runnable && index++ % plan.jobs == plan.job)
      queue_.push({std::move(waiting), "left by an earlier run", DivergenceKind::kStructure});
  }
}

void Triager::add_counts(Counts& counts) const {
  counts.triage_seconds += seconds_ + (at_work_ ? at_work_->seconds() : 0);
  counts.flaky += flaky_;
}

bool Triager::is_reduced_finding(const std::string& id) {
  if (reduced_ids_.contains(id)) return true;
  const std::optional<Finding> finding = store_.find(id);
  return finding && finding->reduced && reduced_ids_.insert(id).second;
}

bool Triager::take(Engine& search, Diverging found, const Target& seen_on, const Target& target,
                   const std::deque<Program>& before) {
  const Stopwatch watch;
  found = find_cause(engines_, search, std::move(found), seen_on);
  const Divergence& divergence = found.divergence();
  has_seen_false_assumption_ |= found.cause_name() == kAssumptionCause;
  const bool is_early = is_recognised_early(divergence, found.cause_name());
  const std::string similarity_key =
      is_early ? signature_of(found.program, target, divergence, found.cause_name(), "")
                     .id(target.device)
               : divergence.symptom;
  const bool is_hit = is_early && is_reduced_finding(similarity_key);
  const size_t alike = queue_.count(similarity_key);
  if (is_hit) {
    store_.add_hit(similarity_key, found.program);
  } else if (alike < kMostWaitingAlike) {
    const auto baseline = engines_.on_baseline(found.program, seen_on, found.judgement);
    const bool is_old = baseline && baseline->diverges();
    TriageQueue::Entry entry{{std::move(found.program), target.backend, !found.cause && !is_old,
                              is_old ? "" : found.cause_name()},
                             similarity_key,
                             divergence.kind,
                             {before.begin(), before.end()},
                             seen_on != target};
    store_.add_pending(entry.suspect);
    queue_.push(std::move(entry));
  }
  seconds_ += watch.seconds();
  return !is_hit && alike == 0;
}

bool Triager::has_time() const { return !plan_.seconds || clock_.seconds() < *plan_.seconds; }

void Triager::work() {
  while (plan_.triage_share > 0 && has_time()) {
    // Only an urgent suspect takes triage past its share.
    const bool is_over = plan_.seconds && seconds_ > plan_.triage_share * clock_.seconds();
    std::optional<TriageQueue::Entry> entry = queue_.take(is_over);
    if (!entry) return;
    at_work_.emplace();
    activity_ = "confirming a divergence";
    investigate_one(*std::move(entry));
    deadline_.reset();
    activity_.clear();
    seconds_ += std::exchange(at_work_, std::nullopt)->seconds();
  }
}

// Of the campaign's own, so that Inductor need not confirm what aot_eager shows too.
const Target& Triager::cheapest_target(const TriageQueue::Entry& entry) {
  const auto planned = [&](const std::string& backend) {
    return std::ranges::find(plan_.targets, backend, &Target::backend);
  };
  return *planned(
      first_backend(entry.suspect.backend, entry.kind, nullptr, [&](const std::string& backend) {
        const auto lower = planned(backend);
        return lower == plan_.targets.end() ? Judgement{}
                                            : judge(*engine_, entry.suspect.program, *lower);
      }));
}

void Triager::investigate_one(TriageQueue::Entry entry) {
  const auto allow = [&](double seconds) {
    if (plan_.seconds)
      deadline_ = std::min(clock_.seconds() + seconds,
                           std::max(*plan_.seconds, clock_.seconds()) + kGraceSeconds);
  };
  // Confirming a hang takes a whole timeout, so a turn begins only with the reduction.
  allow(std::numeric_limits<double>::infinity());
  const Target& target = cheapest_target(entry);
  const double turn = target.backend_record().cost.reduction_seconds;
  bool is_reducing = false;
  const InvestigationOptions options{
      .with_same = plan_.with_same,
      .keeps_unfinished = false,
      .seeks_source = true,
      .on_progress =
          [&](int ops) {
            if (!std::exchange(is_reducing, true) && has_time()) allow(turn);
            activity_ = "reducing, " + counted(ops, "op") + " left";
          },
      .on_reduced =
          [&] {
            activity_ = "explaining a finding";
            allow(std::numeric_limits<double>::infinity());
          },
      .is_known = [&](const std::string& id) { return is_reduced_finding(id); }};
  const Suspect suspect = entry.suspect;
  Investigation result = outcome::Flaky{};
  try {
    result = investigate(engines_, {&engine_, 1}, suspect.program, target, options);
  } catch (const Interrupted&) {
    throw;
  } catch (const EnvironmentError&) {
    throw;
  } catch (const std::exception& bug) {
    // Left pending, it would stop every later job too.
    entry.is_screened = false;
    send_message(supervisor_,
                 job_message::Remark{fmt::format(
                     "internal error, please report it with the case in flaky/: {}", bug.what())});
  }
  if (const auto* found = std::get_if<Case>(&result)) return settle(entry, *found);
  if (const auto* duplicate = std::get_if<outcome::Duplicate>(&result)) {
    store_.add_hit(duplicate->id, suspect.program);
  } else if (const auto* unfinished = std::get_if<outcome::Unfinished>(&result)) {
    entry.suspect.program = unfinished->best;
    store_.add_pending(entry.suspect);
    const bool is_unchanged = entry.suspect.program == suspect.program;
    queue_.push(std::move(entry));
    if (is_unchanged) return;
  } else if (!entry.is_screened) {
    ++flaky_;
    store_.add_flaky(suspect, entry.before);
  }
  store_.remove_pending(suspect);
}

void Triager::settle(const TriageQueue::Entry& entry, const Case& found) {
  const Finding& finding = found.finding;
  queue_.learn(entry.similarity_key, found.program);
  // It stays pending, for the newer gradiff that wrote this finding.
  if (!store_.can_write(finding.id)) return;
  if (store_.add(found, entry.suspect.program)) {
    send_message(supervisor_, job_message::Remark{
                                  fmt::format("found {} ({}, {}): {}", finding.id, finding.state(),
                                              counted(finding.op_count, "op"), finding.title),
                                  finding.id});
  }
  // One that the end cut short stays pending, so that the next run finishes it.
  if (finding.reduced || has_time()) store_.remove_pending(entry.suspect);
  for (const TriageQueue::Entry& alike : queue_.take_all(finding.reduced ? finding.id : "")) {
    store_.add_hit(finding.id, alike.suspect.program);
    store_.remove_pending(alike.suspect);
  }
}

}  // namespace gradiff
