#pragma once

// Restores the `--mode`, `--config` and `--reference` that a finding was made with. A finding may
// come from someone else, so every command restores them through this file, which refuses any
// setting that could name a program to run or a file to write.

#include "cli/output.h"
#include "triage/store/finding.h"

namespace gradiff {

bool is_case_of_finding(const Path& program);

// Returns one target for each of `backends`. If `program` is a finding's `case.prog`, the finding
// supplies any `--mode`, `--config` or `--reference` that the command line leaves out. Throws
// InputError if a setting taken from the finding could name a program to run or a file to write.
std::vector<Target> targets_for_case(const Path& program, const std::vector<std::string>& backends,
                                     const Options& options, Output& output);

// Returns the target of the finding in `folder`. Each of the user's settings in `given` replaces
// the finding's setting of the same name. Throws InputError if a setting that was not replaced
// could name a program to run or a file to write.
Target target_of(const Finding& finding, const Path& folder, const std::vector<Setting>& given);

}  // namespace gradiff
