#pragma once

#include "generators/selection.h"
#include "triage/confirm/engines.h"

namespace gradiff {

// What `gradiff fuzz` was asked to do, or one job's part of it.
struct Plan {
  std::optional<double> seconds = {};
  std::optional<uint64_t> runs = {};
  uint64_t seed = 0;
  // A job's place among its siblings, by which they divide what is pending.
  unsigned job = 0;
  unsigned jobs = 1;
  EngineOptions engines = {};
  std::vector<Target> targets = {};
  // Given the device, once that is known.
  std::function<Selection(Device)> selection = {};
  // Run first, and then varied.
  std::vector<Program> seeds = {};
  bool is_guided = true;
  // Of the time. Without a clock, all that is found is triaged unless this is 0.
  double triage_share = 0;
  bool with_same = false;
  // Where to log the Python of each program that is compiled, or empty.
  Path record = {};
};

}  // namespace gradiff
