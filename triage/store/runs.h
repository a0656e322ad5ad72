#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace gradiff {

struct Counts {
  uint64_t programs = 0;
  // Those that ran in eager.
  uint64_t valid = 0;
  uint64_t compiles = 0;
  // In the functions of the programs that were compiled.
  uint64_t compiled_ops = 0;
  // One for each input set of each compiled program.
  uint64_t comparisons = 0;
  // By backend, the comparisons that agreed or diverged. Runs of Inductor's passes alone are not
  // among them. An earlier release's runs have theirs under "unknown".
  std::map<std::string, uint64_t> conclusive = {};
  uint64_t inconclusive = 0;
  uint64_t not_compiled = 0;
  // Valid programs that the backend could not run, as when Triton's interpreter lacks a feature.
  uint64_t skipped = 0;
  // Divergences that did not repeat in a fresh process.
  uint64_t flaky = 0;
  // Of jobs that died.
  uint64_t restarts = 0;
  // The jobs' time, and how much of it went to PyTorch's compile and run, to judging, which is
  // mostly float64 runs, and to triage.
  double job_seconds = 0;
  double torch_seconds = 0;
  double judging_seconds = 0;
  double triage_seconds = 0;

  Counts& operator+=(const Counts& other);
};

// One `gradiff fuzz`. Only that command writes it, and only to make it longer.
struct Run {
  struct Moment {
    double seconds;
    uint64_t programs, lines, findings;
  };

  std::string id;
  // Seconds since 1970.
  int64_t started = 0;
  double seconds = 0;
  Counts counts = {};
  std::vector<Moment> history = {};
};

void to_json(nlohmann::json& json, const Counts& counts);
void from_json(const nlohmann::json& json, Counts& counts);
void to_json(nlohmann::json& json, const Run& run);
void from_json(const nlohmann::json& json, Run& run);

}  // namespace gradiff
