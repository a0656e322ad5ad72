#pragma once

// Connects a fuzzing job to triage: it queues the job's divergences, investigates them, and stores
// the findings.

#include <deque>
#include <set>

#include "fuzz/job_messages.h"
#include "fuzz/plan.h"
#include "fuzz/triage/triage_queue.h"
#include "support/clock.h"
#include "triage/investigate.h"

namespace gradiff {

// A triager uses at most the plan's `triage_share` of its job's time, except for urgent suspects.
class Triager {
 public:
  // `clock` measures the job's running time. The constructor queues this job's part of the suspects
  // that an earlier run left pending.
  Triager(const Plan& plan, Engines& engines, const Store& store, const Channel& supervisor,
          const Stopwatch& clock);

  // Counts a hit if the divergence belongs to a stored finding, and otherwise queues the
  // divergence. `seen_on` is `target` or its passes-only target, and `before` holds the programs
  // that the worker ran last. Returns true if the divergence is no hit and no similar suspect is
  // waiting.
  bool take(Engine& search, Diverging found, const Target& seen_on, const Target& target,
            const std::deque<Program>& before);
  // Investigates queued suspects until the queue is empty or triage has used its share of the time.
  void work();

  // The time on the job's clock at which the job should interrupt the investigation that is under
  // way.
  std::optional<double> deadline() const { return deadline_; }
  const std::string& activity() const { return activity_; }
  size_t pending() const { return queue_.size(); }
  // Adds triage's time and its number of flaky cases to `counts`.
  void add_counts(Counts& counts) const;
  bool has_seen_false_assumption() const { return has_seen_false_assumption_; }

 private:
  bool has_time() const;
  bool is_reduced_finding(const std::string& id);
  const Target& cheapest_target(const TriageQueue::Entry& entry);
  void investigate_one(TriageQueue::Entry entry);
  void store_case(const TriageQueue::Entry& entry, const Case& found);

  const Plan& plan_;
  Engines& engines_;
  const Store& store_;
  const Channel& supervisor_;
  const Stopwatch& clock_;
  // Triage has an engine of its own, because triage restarts its worker and the search needs a warm
  // one.
  std::unique_ptr<Engine> engine_;

  TriageQueue queue_;
  std::set<std::string> reduced_ids_;
  std::optional<double> deadline_;
  std::string activity_;
  double seconds_ = 0;
  std::optional<Stopwatch> current_investigation_;
  uint64_t flaky_ = 0;
  bool has_seen_false_assumption_ = false;
};

}  // namespace gradiff
