#pragma once

#include <exception>

#include "fuzz/plan.h"
#include "support/console.h"
#include "triage/store/store.h"

namespace gradiff {

struct CampaignResult {
  Run run;
  // The compiler's lines that the folder's campaigns have reached.
  size_t lines = 0;
  // The ids of the findings that the folder did not have before.
  std::vector<std::string> new_findings = {};
  // What ended it early, if anything but Ctrl-C did.
  std::exception_ptr error = {};
};

// Divides the plan among `plan.jobs` processes, shows their progress, and replaces those that die.
// None of them outlives this process. Throws InputError if another campaign has the folder.
CampaignResult supervise(const Plan& plan, const Store& store, Console& console);

}  // namespace gradiff
