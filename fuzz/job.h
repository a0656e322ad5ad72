#pragma once

#include "fuzz/job_messages.h"
#include "fuzz/plan.h"
#include "triage/store/store.h"

namespace gradiff {

// One process of a campaign: generates, runs and triages programs under libFuzzer until its budget
// is spent, and then ends the process.
[[noreturn]] void run_job(Plan plan, const Path& folder, const Channel& supervisor);

}  // namespace gradiff
