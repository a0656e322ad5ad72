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

// Holds the divergences that wait for triage. One reduction costs as much as running a hundred new
// programs, so the queue hands out the most promising first: wrong values or gradients, and
// symptoms that have not been reduced yet.
class TriageQueue {
 public:
  struct Entry {
    Suspect suspect;
    // Waiting divergences with equal keys are probably one bug. The key is the finding's id if that
    // is known before reduction, and otherwise a string that names the symptom (see `frozen_key`).
    std::string similarity_key;
    DivergenceKind kind = DivergenceKind::kValue;
    // The programs that the worker ran just before the diverging one. They are saved with it if the
    // divergence does not repeat in a fresh process.
    std::vector<Program> before = {};
    // False if the compiled run raises, crashes or hangs.
    bool is_silent = true;
  };

  // Which divergences `take` may hand out.
  enum class Scope : uint8_t {
    // Only a wrong value or gradient, and only the first with its `similarity_key`.
    kUrgent,
    // Only silent divergences, and only those that resemble no finding.
    kSilent,
    kAll,
  };

  void push(Entry entry);
  // Records that a divergence with this key was reduced to the program `reduced`, of the finding
  // `id`. Waiting divergences that have the same key and contain all of `reduced`'s ops and
  // constructs are probably the same bug, so they get a lower priority.
  void learn(const std::string& similarity_key, const std::string& id, const Program& reduced);
  // Returns the id of a finding that `learn` was told of and that the entry probably repeats.
  std::optional<std::string> finding_like(const Entry& entry) const;
  size_t size() const { return entries_.size(); }
  size_t count(const std::string& similarity_key) const {
    return std::ranges::count(entries_, similarity_key, &Waiting::similarity_key);
  }
  // Removes and returns all the waiting divergences whose `Entry::similarity_key` is the given one.
  std::vector<Entry> take_all(const std::string& similarity_key);
  // Removes and returns the most promising waiting divergence.
  std::optional<Entry> take(Scope scope);

 private:
  struct Waiting : Entry {
    std::vector<std::string> signature_terms;
  };

  struct Learnt {
    std::string id;
    std::vector<std::string> signature_terms;
  };

  const Learnt* find_like(const std::string& similarity_key,
                          const std::vector<std::string>& terms) const;

  std::vector<Waiting> entries_;
  // For each divergence that has been reduced, maps its `similarity_key` to the names of the ops
  // and constructs that remained in its program.
  std::multimap<std::string, Learnt> findings_;
  std::map<std::string, int> times_taken_;
};

}  // namespace gradiff
