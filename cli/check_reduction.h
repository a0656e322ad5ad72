#pragma once

// The work behind `gradiff check --reduce`: from the ops at a divergence's origin to a finding.

#include <nlohmann/json_fwd.hpp>

#include "cli/output.h"
#include "triage/calls/check_report.h"

namespace gradiff {

// Reduces the first of the report's programs that diverges on `target`, and writes the finding into
// `folder`. Prints what it did, or why there is no finding, and returns the same as JSON.
nlohmann::json reduce_checked_call(const CheckReport& report, Target target,
                                   EngineOptions engine_options, const Path& folder,
                                   Output& output);

}  // namespace gradiff
