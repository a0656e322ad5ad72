#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oracles/judgement.h"
#include "triage/store.h"

namespace gradiff {

// Suspects that wait for reduction, which costs as much as a hundred new programs. It hands out
// the one that promises most: silent wrong numbers, and symptoms that have not yet been reduced.
class TriageQueue {
 public:
  struct Entry {
    Suspect suspect;
    // As far as it is known before reduction: a finding's id, or else the symptom.
    std::string likeness;
    DivergenceKind kind = DivergenceKind::kValue;
    // The programs that ran just before it.
    std::vector<Program> before = {};
  };

  void push(Entry entry) { entries_.push_back(std::move(entry)); }
  size_t size() const { return entries_.size(); }
  size_t count(const std::string& likeness) const {
    return std::ranges::count(entries_, likeness, &Entry::likeness);
  }
  // Removes and returns all with this likeness.
  std::vector<Entry> take_all(const std::string& likeness);
  // With `only_urgent`, nothing unless a wrong number of a new likeness waits.
  std::optional<Entry> take(bool only_urgent);

 private:
  std::vector<Entry> entries_;
  std::map<std::string, int> times_taken_;
};

}  // namespace gradiff
