#pragma once

// The programs that a job keeps for mutation, and the coverage that they have reached.

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "fuzz/feedback/counter_map.h"
#include "fuzz/feedback/signal_counts.h"
#include "triage/store/store.h"

namespace gradiff {

// The corpus lives in the campaign folder, where jobs share it, and in libFuzzer, which picks the
// programs to mutate. libFuzzer accepts a program only as the result of a mutation, so programs
// from the folder and from the user wait in a queue until libFuzzer asks for one.
class Corpus {
 public:
  // What a program has added to the job's coverage.
  struct Gain {
    Signals new_signals;
    // The counters that describe the program to libFuzzer, whether or not it shows anything new.
    std::vector<uint32_t> counters;
  };

  // Stored compiler lines count only if they were reached in the PyTorch of `torch_version`.
  Corpus(const Store& store, Device device, std::string torch_version);

  // Queues the programs that earlier runs and other jobs have stored since the previous import.
  void import_stored();
  // Queues one of the user's programs, which will be run like a generated one.
  void queue_seed(Program seed);
  bool has_queued() const { return !queue_.empty(); }
  // Removes the oldest queued program and returns its text.
  std::string take_queued();

  // Adds the coverage that was stored with an imported program, so that it need not run again. The
  // result is empty if `text`, which `program` was parsed from, was not imported.
  std::optional<Gain> add_if_imported(const Program& program, std::string_view text);
  // Adds the coverage of a program that has run, and stores the program if any of that is new.
  Gain add(const Program& program, const Signals& run_signals);

  // How many of the folder's programs this job has imported or stored.
  size_t size() const { return stored_names_.size(); }

 private:
  Gain add_coverage(const Program& program, const Signals& run_signals);

  const Store& store_;
  Device device_;
  std::string torch_version_;

  SignalCounts coverage_;
  CounterMap counter_map_;
  std::deque<std::string> queue_;
  std::set<std::string> stored_names_;
  // Maps the hash of an imported program's text to its stored lines, until those lines are added.
  std::unordered_map<uint64_t, std::vector<uint32_t>> imported_lines_;
};

}  // namespace gradiff
