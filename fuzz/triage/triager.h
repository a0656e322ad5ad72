#pragma once

#include <deque>
#include <set>

#include "fuzz/job_messages.h"
#include "fuzz/plan.h"
#include "fuzz/triage/triage_queue.h"
#include "support/clock.h"
#include "triage/investigate.h"

namespace gradiff {

// Turns a job's divergences into findings, within its share of the time.
class Triager {
 public:
  // `clock` is the job's. Takes up this job's part of what an earlier run left pending.
  Triager(const Plan& plan, Engines& engines, const Store& store, const Channel& supervisor,
          const Stopwatch& clock);

  // Counts a hit if the divergence is recognised at once, and otherwise queues it. It was seen on
  // `seen_on`, which is `target` or its screen. `before` are the programs that its worker ran last.
  // True unless it is like many before it.
  bool take(Engine& search, Diverging found, const Target& seen_on, const Target& target,
            const std::deque<Program>& before);
  // Investigates what is waiting, as far as its share allows.
  void work();

  // When to give up the work under way, in seconds on the job's clock.
  std::optional<double> deadline() const { return deadline_; }
  const std::string& activity() const { return activity_; }
  size_t pending() const { return queue_.size(); }
  // Adds the time spent and the flaky cases.
  void add_counts(Counts& counts) const;
  bool has_seen_false_assumption() const { return has_seen_false_assumption_; }

 private:
  bool has_time() const;
  bool is_reduced_finding(const std::string& id);
  const Target& cheapest_target(const TriageQueue::Entry& entry);
  void investigate_one(TriageQueue::Entry entry);
  void settle(const TriageQueue::Entry& entry, const Case& found);

  const Plan& plan_;
  Engines& engines_;
  const Store& store_;
  const Channel& supervisor_;
  const Stopwatch& clock_;
  // Its own, so that its fresh processes do not cost the search its warm one.
  std::unique_ptr<Engine> engine_;

  TriageQueue queue_;
  std::set<std::string> reduced_ids_;
  std::optional<double> deadline_;
  std::string activity_;
  double seconds_ = 0;
  std::optional<Stopwatch> at_work_;
  uint64_t flaky_ = 0;
  bool has_seen_false_assumption_ = false;
};

}  // namespace gradiff
