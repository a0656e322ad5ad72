#pragma once

// The HTML report that `gradiff triage --html` writes.

#include "triage/store/store.h"

namespace gradiff {

// Gives the shell command that reproduces the finding in a folder.
using CommandFor = std::function<std::string(const Path&, const Finding&)>;

// Returns one self-contained page of a campaign's findings and progress. The page holds its data as
// JSON, and triage/assets/page.js draws that data.
std::string render_page(const Store& store, const std::vector<Finding>& findings,
                        const CommandFor& command_for, const Store::Warn& warn);

}  // namespace gradiff
