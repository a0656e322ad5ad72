#include "fuzz/triage/triage_queue.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "triage/identify/program_terms.h"

namespace gradiff {

void TriageQueue::push(Entry entry) {
  std::vector<std::string> names = signature_terms(entry.suspect.program);
  entries_.push_back({std::move(entry), std::move(names)});
}

void TriageQueue::learn(const std::string& similarity_key, const std::string& id,
                        const Program& reduced) {
  findings_.emplace(similarity_key, Learnt{id, signature_terms(reduced)});
}

const TriageQueue::Learnt* TriageQueue::find_like(const std::string& similarity_key,
                                                  const std::vector<std::string>& terms) const {
  const auto [first, end] = findings_.equal_range(similarity_key);
  const auto found = std::find_if(first, end, [&](const auto& finding) {
    return std::ranges::includes(terms, finding.second.signature_terms);
  });
  return found == end ? nullptr : &found->second;
}

std::optional<std::string> TriageQueue::finding_like(const Entry& entry) const {
  const Learnt* found = find_like(entry.similarity_key, signature_terms(entry.suspect.program));
  return found == nullptr ? std::nullopt : std::optional(found->id);
}

std::vector<TriageQueue::Entry> TriageQueue::take_all(const std::string& similarity_key) {
  const auto is_like = [&](const Entry& entry) { return entry.similarity_key == similarity_key; };
  std::vector<Entry> taken;
  std::ranges::copy_if(entries_, std::back_inserter(taken), is_like);
  std::erase_if(entries_, is_like);
  return taken;
}

std::optional<TriageQueue::Entry> TriageQueue::take(Scope scope) {
  const auto resembles_a_finding = [&](const Waiting& entry) {
    return find_like(entry.similarity_key, entry.signature_terms) != nullptr;
  };
  const auto is_urgent = [&](const Entry& entry) {
    return is_numeric(entry.kind) && times_taken_[entry.similarity_key] == 0;
  };
  const auto is_in_scope = [&](const Waiting& entry) {
    if (scope == Scope::kUrgent) return is_urgent(entry);
    return scope == Scope::kAll || (entry.is_silent && !resembles_a_finding(entry));
  };
  const auto best = std::ranges::max_element(entries_, {}, [&](const Waiting& entry) {
    // A divergence's priority falls with each one of the same symptom that has been investigated.
    // Wrong values and gradients get four times the priority, because many different bugs share
    // those symptoms, so a repeat is more likely to be a new bug.
    const double priority =
        (is_numeric(entry.kind) ? 4.0 : 1.0) / (1 + times_taken_[entry.similarity_key]);
    // Among exceptions, the one that has cost the search the most programs goes first.
    const size_t losses = entry.is_silent ? 0 : count(entry.similarity_key);
    // The first wrong value or gradient of each similarity key is "urgent" and goes first. Among
    // those, one with a known cause leads: it is quick to reduce, and afterwards its repeats are
    // counted as hits without any reduction.
    return std::tuple(is_in_scope(entry), is_urgent(entry),
                      is_urgent(entry) && !entry.suspect.is_new, !resembles_a_finding(entry),
                      priority, losses, -op_count(entry.suspect.program));
  });
  if (best == entries_.end() || !is_in_scope(*best)) return std::nullopt;
  Entry entry = std::move(*best);
  entries_.erase(best);
  ++times_taken_[entry.similarity_key];
  return entry;
}

}  // namespace gradiff
