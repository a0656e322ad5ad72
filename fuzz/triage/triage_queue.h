#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oracles/judgement.h"
#include "triage/store/store.h"

namespace gradiff {

// Suspects that wait for reduction, which costs as much as a hundred new programs. It hands out
// the one that promises most: silent wrong numbers, and symptoms that have not yet been reduced.
class TriageQueue {
 public:
  struct Entry {
    Suspect suspect;
    // As far as it is known before reduction: a finding's id, or else the symptom.
    std::string similarity_key;
    DivergenceKind kind = DivergenceKind::kValue;
    // The programs that ran just before it.
    std::vector<Program> before = {};
    // Only a screen has shown it, so it is no surprise if the backend does not.
    bool is_screened = false;
  };

  void push(Entry entry);
  // A suspect of this likeness was reduced to `reduced`. Others that have all of its ingredients
  // are likely to be the same again, and from now on wait for the rest.
  void learn(const std::string& similarity_key, const Program& reduced);
  size_t size() const { return entries_.size(); }
  size_t count(const std::string& similarity_key) const {
    return std::ranges::count(entries_, similarity_key, &Waiting::similarity_key);
  }
  // Removes and returns all with this likeness.
  std::vector<Entry> take_all(const std::string& similarity_key);
  // With `only_urgent`, nothing unless a wrong number of a new likeness waits.
  std::optional<Entry> take(bool only_urgent);

 private:
  struct Waiting : Entry {
    std::vector<std::string> signature_terms;
  };

  bool resembles_a_finding(const Waiting& entry) const;

  std::vector<Waiting> entries_;
  // The ingredients of each finding, by the likeness that it came from.
  std::multimap<std::string, std::vector<std::string>> findings_;
  std::map<std::string, int> times_taken_;
};

}  // namespace gradiff
