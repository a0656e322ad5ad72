#pragma once

// The options of a campaign, as the command line hands them to the supervisor and its jobs.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "fuzz/focus/focus_part.h"
#include "generators/selection.h"
#include "triage/confirm/engines.h"

namespace gradiff {

// What `gradiff fuzz` was asked to do, or one job's part of it.
struct Plan {
  std::optional<double> seconds = {};
  std::optional<uint64_t> runs = {};
  uint64_t seed = 0;
  // This job's index, from 0 to `jobs` - 1. The jobs use it to divide among themselves the
  // divergences that an earlier run left untriaged.
  unsigned job = 0;
  unsigned jobs = 1;
  EngineOptions engines = {};
  std::vector<Target> targets = {};
  // True for `--backend all`, under which each backend gets its own usual share of the time.
  bool is_for_all_backends = false;
  // The lines of PyTorch that `--focus` asks the search to reach.
  std::vector<FocusPart> focus = {};
  // Returns the ops and features to generate. They depend on the device, which is known only after
  // the engines have started.
  std::function<Selection(Device)> selection = {};
  // The user's programs, which run before any generated program and may then be mutated.
  std::vector<Program> seeds = {};
  // False for `--unguided`, which makes programs without regard to feedback.
  bool is_guided = true;
  // The fraction of a job's time that triage may take. With 0, no divergence is triaged. With any
  // other value, a campaign that has no time limit triages every divergence.
  double triage_share = 0;
  // Whether repros also print the verdict of `torch._dynamo.utils.same`.
  bool with_same = false;
  // The file that gets the Python source of each compiled run, or empty for none.
  Path record = {};
};

}  // namespace gradiff
