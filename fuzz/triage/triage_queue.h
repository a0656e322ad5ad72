#pragma once

// Decides which of a job's divergences to reduce next.

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oracles/judgement.h"
#include "triage/store/store.h"

namespace gradiff {

// One reduction costs as much as a hundred new programs, so the queue hands out the most promising
// suspect first: silent wrong numbers, and symptoms that have not been reduced yet.
class TriageQueue {
 public:
  struct Entry {
    Suspect suspect;
    // Suspects with equal keys are probably one bug. The key is the finding's id if that is known
    // before reduction, and otherwise the symptom's frozen key.
    std::string similarity_key;
    DivergenceKind kind = DivergenceKind::kValue;
    // `before` holds the programs that the worker ran just before the suspect.
    std::vector<Program> before = {};
    // True if only a passes-only run has shown the divergence. Such a suspect does not count as
    // flaky if the real backend agrees.
    bool is_from_passes_only = false;
  };

  void push(Entry entry);
  // Records that a suspect with this key was reduced to `reduced`. Suspects with that key which
  // contain all of `reduced`'s signature terms are probably the same bug, and so get a lower
  // priority.
  void learn(const std::string& similarity_key, const Program& reduced);
  size_t size() const { return entries_.size(); }
  size_t count(const std::string& similarity_key) const {
    return std::ranges::count(entries_, similarity_key, &Waiting::similarity_key);
  }
  // Removes and returns all suspects with this similarity key.
  std::vector<Entry> take_all(const std::string& similarity_key);
  // Removes and returns the most promising suspect. With `only_urgent`, returns one only if it is a
  // wrong number whose similarity key has never been taken.
  std::optional<Entry> take(bool only_urgent);

 private:
  struct Waiting : Entry {
    std::vector<std::string> signature_terms;
  };

  bool resembles_a_finding(const Waiting& entry) const;

  std::vector<Waiting> entries_;
  // `findings_` maps a similarity key to the signature terms of each finding that came from that
  // key.
  std::multimap<std::string, std::vector<std::string>> findings_;
  std::map<std::string, int> times_taken_;
};

}  // namespace gradiff
