#pragma once

// The summary of a campaign folder that `fuzz`, `triage` and `merge` print.

#include "cli/output.h"
#include "triage/store/store.h"

namespace gradiff {

// Adds up the counts and times of every `gradiff fuzz` run that the campaign folder records.
Run total_of(const Store& store);

// Builds a campaign's `--json` summary: the counts in `run`, and each finding with its state, such
// as "new", and the states and notes that users gave it with `triage --mark`.
nlohmann::json summary_json(const Store& store, const Run& run,
                            const std::vector<Finding>& findings);

// Prints the counts in `run`, how many divergences await triage, how many did not repeat in a fresh
// process, and a table of the first `most` findings.
void say_summary(Output& output, const Store& store, const Run& run,
                 const std::vector<Finding>& findings, size_t most);

// Whether the Python that showed the finding in `folder` is on this machine, outside the campaign.
bool has_its_python(const Path& folder, const Finding& finding);

// Returns a shell command that reproduces the finding in `folder`, to suggest to the user. The
// command uses `python` if that is given, and otherwise the Python that showed the finding.
std::string command_to_see(const Path& folder, const Finding& finding,
                           const std::string& python = "");

// Returns the path by which gradiff was started, quoted for use in a suggested shell command.
std::string own_command();

}  // namespace gradiff
