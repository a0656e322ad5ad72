#pragma once

// What `fuzz`, `triage` and `merge` say of a campaign folder.

#include "cli/output.h"
#include "triage/store/store.h"

namespace gradiff {

// All the folder's runs as one.
Run total_of(const Store& store);

// `findings` with their states and marks, and the run's counts.
nlohmann::json summary_json(const Store& store, const Run& run,
                            const std::vector<Finding>& findings);

// The counts, what is pending or flaky, and a table of the first `most` findings.
void say_summary(Output& output, const Store& store, const Run& run,
                 const std::vector<Finding>& findings, size_t most);

// A command line that shows the finding in this folder.
std::string command_to_see(const Path& folder, const std::string& python);

// The path by which this program was started, for a command line.
std::string own_command();

}  // namespace gradiff
