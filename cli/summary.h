#pragma once

// The summary of a campaign folder that `fuzz`, `triage` and `merge` print.

#include "cli/output.h"
#include "triage/store/store.h"

namespace gradiff {

// Adds up the counts and times of all the runs in a campaign folder.
Run total_of(const Store& store);

// Builds the `--json` summary: the run's counts, and each finding with its state and marks.
nlohmann::json summary_json(const Store& store, const Run& run,
                            const std::vector<Finding>& findings);

// Prints the run's counts, the numbers of pending and flaky divergences, and a table of the first
// `most` findings.
void say_summary(Output& output, const Store& store, const Run& run,
                 const std::vector<Finding>& findings, size_t most);

// Returns a shell command that reproduces the finding in `folder`, to suggest to the user.
std::string command_to_see(const Path& folder, const std::string& python);

// Returns the path by which gradiff was started, quoted for use in a suggested shell command.
std::string own_command();

}  // namespace gradiff
