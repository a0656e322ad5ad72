#pragma once

// The statistics that each `gradiff fuzz` command leaves in a campaign folder.

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace gradiff {

struct Counts {
  uint64_t programs = 0;
  // A program is valid if it ran in eager without an error.
  uint64_t valid = 0;
  // How many extra programs were made for eager to reject, were rejected, and were then compiled.
  // No other count includes them.
  uint64_t rejected = 0;
  uint64_t compiles = 0;
  // `compiled_ops` counts the ops in the functions of the programs that were compiled.
  uint64_t compiled_ops = 0;
  // The number of times that the oracle compared an eager with a compiled run: once for each set of
  // inputs of each compiled program.
  uint64_t comparisons = 0;
  // For each backend, `conclusive` counts the comparisons that agreed or diverged. Earlier releases
  // did not count by backend, so their totals are under the key "unknown".
  std::map<std::string, uint64_t> conclusive = {};
  uint64_t inconclusive = 0;
  uint64_t not_compiled = 0;
  // For each op that a third party's backend has declined, the number of programs. These are among
  // `not_compiled`.
  std::map<std::string, uint64_t> declined = {};
  // A valid program is skipped if the backend cannot run it, as when Triton's interpreter lacks a
  // feature.
  uint64_t skipped = 0;
  // A divergence is flaky if it did not repeat in a fresh process.
  uint64_t flaky = 0;
  // `restarts` counts the jobs that died and were started again.
  uint64_t restarts = 0;
  // `job_seconds` is the jobs' total time. The next three fields are the parts of it that went to
  // compiling and running in PyTorch, to judging (mostly float64 runs) and to triage.
  double job_seconds = 0;
  double torch_seconds = 0;
  double judging_seconds = 0;
  double triage_seconds = 0;

  Counts& operator+=(const Counts& other);
};

// What a run tested. A run of an earlier release has none of this.
struct Tested {
  // The version of PyTorch, or empty for the native engines alone.
  std::string torch;
  // A phrase such as "PyTorch 2.14.1 on cpu".
  std::string engines;
  std::vector<std::string> backends;
};

// The statistics of one `gradiff fuzz` command, which saves them repeatedly as it runs. If a merge
// finds two records with the same id, the one with more `seconds` is therefore the more recent.
struct Run {
  struct Moment {
    double seconds;
    uint64_t programs, lines, findings;
  };

  std::string id;
  // The start time is in seconds since 1970.
  int64_t started = 0;
  double seconds = 0;
  Counts counts = {};
  std::vector<Moment> history = {};
  Tested tested = {};
};

void to_json(nlohmann::json& json, const Counts& counts);
void from_json(const nlohmann::json& json, Counts& counts);
void to_json(nlohmann::json& json, const Run& run);
void from_json(const nlohmann::json& json, Run& run);

}  // namespace gradiff
