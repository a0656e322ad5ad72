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
    // The indices of the libFuzzer coverage counters to set for the program. libFuzzer keeps the
    // program for mutation if it has not seen one of them before.
    std::vector<uint32_t> counters;
  };

  // Each stored program lists the lines of PyTorch's compiler that it reached. Such a list is used
  // only if it was recorded with `torch_version`, because line numbers differ between versions.
  Corpus(const Store& store, Device device, std::string torch_version);

  // Queues the campaign folder's corpus programs that this job has not seen yet, which earlier runs
  // or other jobs have stored.
  void import_stored();
  // Queues a program that the user gave with `--corpus`. It will be run like a generated one.
  void queue_seed(Program seed);
  bool has_queued() const { return !queue_.empty(); }
  // Removes the oldest queued program and returns its text.
  std::string take_queued();

  // If `text`, the source of `program`, came from `import_stored`, adds the coverage that was
  // stored with it, so that the program need not run again. Otherwise returns nothing.
  std::optional<Gain> add_if_imported(const Program& program, std::string_view text);
  // Adds the coverage of a program whose runs reported `lines`, and stores the program if any of
  // that coverage is new.
  Gain add(const Program& program, const std::vector<SourceLine>& lines);

  // How many of the corpus programs in the campaign folder this job has read or written.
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
  // Maps the hash of each program read from the campaign folder to the compiler lines stored with
  // it. A list is emptied once its lines have been added to the job's coverage.
  std::unordered_map<uint64_t, std::vector<SourceLine>> imported_lines_;
};

}  // namespace gradiff
