#pragma once

// A job is one process of a campaign. It makes, runs and triages programs under libFuzzer.

#include "fuzz/job_messages.h"
#include "fuzz/plan.h"
#include "support/files.h"

namespace gradiff {

// Works on the campaign in `folder` until the plan's time or runs are spent, and then ends the
// process. Errors go to the supervisor as messages.
[[noreturn]] void run_job(Plan plan, const Path& folder, const Channel& supervisor);

}  // namespace gradiff
