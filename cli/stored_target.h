#pragma once

// Restores the mode, settings and reference that a finding was made with. A finding may come from
// someone else, so every command reads these through this file, which refuses unsafe settings.

#include "cli/output.h"
#include "triage/store/finding.h"

namespace gradiff {

// Returns one target for each of `backends`. If `program` is a finding's `case.prog`, the finding's
// mode, settings and reference fill in whatever the command line leaves out. Throws InputError if
// the finding has a setting that is unsafe to take from a file.
std::vector<Target> targets_for_case(const Path& program, const std::vector<std::string>& backends,
                                     const Options& options, Output& output);

// Returns the target of the finding in `folder`. A setting in `given` replaces the finding's
// setting of the same name. Throws InputError if any remaining setting is unsafe to take from a
// file.
Target target_of(const Finding& finding, const Path& folder, const std::vector<Setting>& given);

}  // namespace gradiff
