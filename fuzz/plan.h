#pragma once

// The options of a campaign, as the command line hands them to the supervisor and its jobs.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "generators/selection.h"
#include "triage/confirm/engines.h"

namespace gradiff {

// What `gradiff fuzz` was asked to do, or one job's part of it.
struct Plan {
  std::optional<double> seconds = {};
  std::optional<uint64_t> runs = {};
  uint64_t seed = 0;
  // The index of this job among all `jobs`, by which the jobs divide up the pending divergences.
  unsigned job = 0;
  unsigned jobs = 1;
  EngineOptions engines = {};
  std::vector<Target> targets = {};
  // Returns the ops and features to generate. They depend on the device, which is known only after
  // the engines have started.
  std::function<Selection(Device)> selection = {};
  // The user's programs, which run before any generated program and may then be mutated.
  std::vector<Program> seeds = {};
  // False for `--unguided`, which makes programs without regard to feedback.
  bool is_guided = true;
  // The fraction of the time that triage may take. A campaign without a time limit triages all its
  // divergences, unless the fraction is 0.
  double triage_share = 0;
  // Whether repros also print the verdict of `torch._dynamo.utils.same`.
  bool with_same = false;
  // The file that gets the Python source of each compiled run, or empty for none.
  Path record = {};
};

}  // namespace gradiff
