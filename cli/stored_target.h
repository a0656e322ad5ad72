#pragma once

// The mode, settings and reference that a finding was made with. A finding may be someone else's,
// so every command that uses them takes them from here, where unsafe settings are refused.

#include "cli/output.h"
#include "triage/store/finding.h"

namespace gradiff {

// One target for each of `backends`. If `program` is a finding's `case.prog`, they have that
// finding's mode, settings and reference, each unless the command line gives its own. Throws
// InputError for a setting that a file may not hold.
std::vector<Target> targets_for_case(const Path& program, const std::vector<std::string>& backends,
                                     const Options& options, Output& output);

// The target of the finding in `folder`. Each of `given` takes the place of the finding's setting
// of the same name. Throws InputError for any other setting that a file may not hold.
Target target_of(const Finding& finding, const Path& folder, const std::vector<Setting>& given);

}  // namespace gradiff
