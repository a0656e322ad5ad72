#pragma once

// Decides how much of a job's time goes to triage.

#include <cstddef>
#include <optional>

#include "fuzz/triage/triage_queue.h"

namespace gradiff {

class TriageBudget {
 public:
  // `job_seconds` is the job's time limit, without which triage is not limited either. `share` is
  // the fraction of the time that triage may take. If it is empty, triage gets the usual share, and
  // also as much of the job's second half as the waiting divergences need.
  TriageBudget(std::optional<double> job_seconds, std::optional<double> share)
      : job_seconds_(job_seconds), share_(share) {}

  bool allows_any_triage() const { return share_ != 0.0; }
  // Which divergences may be investigated at the time `now` on the job's clock, when `promising` of
  // those that wait could give another finding.
  TriageQueue::Scope affordable(double now, size_t promising) const;

  // Counts time that was spent on a divergence before it was queued.
  void add_sorting(double seconds) { sorting_seconds_ += seconds; }
  void add_investigation(double seconds, bool is_inductor_failure);
  double seconds() const { return sorting_seconds_ + investigation_seconds_; }

 private:
  bool needs_the_rest(double now, size_t promising) const;

  std::optional<double> job_seconds_, share_;
  double sorting_seconds_ = 0;
  double investigation_seconds_ = 0;
  // The part of `investigation_seconds_` that went to Inductor's exceptions, crashes and hangs.
  double failure_seconds_ = 0;
  int investigations_ = 0;
};

}  // namespace gradiff
