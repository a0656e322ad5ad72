#include "fuzz/triage/triage_budget.h"

namespace gradiff {
namespace {

constexpr double kUsualShare = 0.4;
// Exceptions, crashes and hangs on Inductor get at most this part of triage's share. Users notice
// those bugs by themselves, so the time is better spent on searching for silent ones.
constexpr double kShareOfFailures = 0.2;

}  // namespace

// Once the waiting divergences would take all the time that is left, more searching would only add
// divergences that are never reported.
bool TriageBudget::needs_the_rest(double now, size_t promising) const {
  const double left = job_seconds_.value() - now;
  if (share_ || investigations_ == 0 || left > now) return false;
  return static_cast<double>(promising) * investigation_seconds_ / investigations_ >= left;
}

TriageQueue::Scope TriageBudget::affordable(double now, size_t promising) const {
  if (!job_seconds_) return TriageQueue::Scope::kAll;
  if (needs_the_rest(now, promising)) return TriageQueue::Scope::kSilentFirst;
  const double allowed = share_.value_or(kUsualShare) * now;
  if (seconds() > allowed) return TriageQueue::Scope::kUrgent;
  return failure_seconds_ > kShareOfFailures * allowed ? TriageQueue::Scope::kSilent
                                                       : TriageQueue::Scope::kAll;
}

void TriageBudget::add_investigation(double seconds, bool is_inductor_failure) {
  ++investigations_;
  investigation_seconds_ += seconds;
  failure_seconds_ += is_inductor_failure ? seconds : 0;
}

}  // namespace gradiff
