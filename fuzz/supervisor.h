#pragma once

// The supervisor is the parent process of a campaign. It starts the jobs and gathers their reports.

#include <exception>
#include <string>
#include <unordered_set>
#include <vector>

#include "fuzz/plan.h"
#include "support/console.h"
#include "triage/store/store.h"

namespace gradiff {

struct CampaignResult {
  Run run;
  // The ids of the lines of PyTorch's compiler that the campaign has reached, including in earlier
  // runs that used the same campaign folder.
  std::unordered_set<uint32_t> lines = {};
  // The backends that were tested, and the lines that `--focus` names.
  std::vector<std::string> backends = {};
  std::vector<SourceLine> focus_lines = {};
  // The ids of the findings that this run has added to the campaign folder.
  std::vector<std::string> new_findings = {};
  // The error that ended the campaign early. It is null after a normal end or Ctrl-C.
  std::exception_ptr error = {};
};

// Runs a campaign: divides the plan among `plan.jobs` processes, shows their progress, and replaces
// those that die. No job outlives the calling process. Throws InputError if another campaign is
// using the store's folder.
CampaignResult supervise(const Plan& plan, const Store& store, Console& console);

}  // namespace gradiff
