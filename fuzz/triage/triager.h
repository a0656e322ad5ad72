#pragma once

// Connects a fuzzing job to triage: it queues the job's divergences, investigates them, and stores
// the findings.

#include <deque>
#include <map>
#include <set>

#include "fuzz/job_messages.h"
#include "fuzz/plan.h"
#include "fuzz/search/repeats.h"
#include "fuzz/triage/triage_queue.h"
#include "support/clock.h"
#include "triage/investigate.h"

namespace gradiff {

// Triages one job's divergences in at most the plan's `triage_share` of the job's time. Only the
// first wrong value or gradient with each symptom or finding id is investigated beyond that limit.
class Triager {
 public:
  // `clock` measures the job's running time. The constructor queues this job's share of the
  // divergences that earlier runs left untriaged in the campaign folder.
  Triager(const Plan& plan, Engines& engines, const Store& store, const Channel& supervisor,
          const Stopwatch& clock);

  // Counts a hit if the divergence belongs to a stored finding, and otherwise queues it for triage.
  // `before` holds the programs
  // that the worker ran just before it. Returns true if the divergence looks new, which means that
  // it is not a hit and that nothing with the same symptom or finding id is queued.
  bool take(Engine& search, Diverging found, const Target& seen_on,
            const std::deque<Program>& before);
  // Investigates queued divergences until none is left or triage has used its share of the job's
  // time.
  void work();

  // The time on the job's clock at which the job should interrupt the investigation that is under
  // way.
  std::optional<double> deadline() const { return deadline_; }
  const std::string& activity() const { return activity_; }
  size_t pending() const { return queue_.size(); }
  // Adds to `counts` the time spent on triage, and the number of divergences that did not repeat in
  // a fresh process.
  void add_counts(Counts& counts) const;
  Repeats& repeats() { return repeats_; }
  bool has_seen_false_assumption() const { return has_seen_false_assumption_; }

 private:
  // A stored finding whose reduced case matched an entry of the catalogue.
  struct Catalogued {
    const KnownCause* known;
    std::string id;
  };

  bool has_time() const;
  TriageQueue::Scope affordable() const;
  void add_hit(const std::string& id, const Program& hit);
  bool is_reduced_finding(const std::string& id);
  // Returns the finding's cause if that is matched only after reduction, and otherwise null.
  const KnownCause* catalogue_entry_of(const Finding& finding) const;
  // Returns the id of the stored finding that the divergence repeats, or "". `id` is the one that
  // the divergence would get by itself.
  std::string finding_repeated_by(Engine& engine, const Diverging& found, const Target& target,
                                  const std::string& id);
  const Target& cheapest_target(const TriageQueue::Entry& entry);
  void investigate_one(TriageQueue::Entry entry);
  void store_case(const TriageQueue::Entry& entry, const Case& found);

  const Plan& plan_;
  Engines& engines_;
  const Store& store_;
  const Channel& supervisor_;
  const Stopwatch& clock_;
  // Triage does not share the search's engine. Triage often restarts its worker process, whereas
  // the search needs a long-lived worker whose caches stay warm.
  std::unique_ptr<Engine> engine_;

  TriageQueue queue_;
  Repeats repeats_;
  std::set<std::string> reduced_ids_;
  // The key is the id that the reduced case would have had without its entry. Another divergence
  // with that id needs no reduction if the entry's pattern and cure hold for it too.
  std::multimap<std::string, Catalogued> catalogued_;
  std::optional<double> deadline_;
  std::string activity_;
  double seconds_ = 0;
  // The part of `seconds_` that went to Inductor's exceptions, crashes and hangs.
  double failure_seconds_ = 0;
  std::optional<Stopwatch> current_investigation_;
  uint64_t flaky_ = 0;
  bool has_seen_false_assumption_ = false;
};

}  // namespace gradiff
