#pragma once

// The HTML report that `gradiff triage --html` writes.

#include "triage/store/store.h"

namespace gradiff {

// Returns one self-contained page of a campaign's findings and progress. The page holds its data as
// JSON, and triage/assets/page.js draws that data.
std::string render_page(const Store& store, const std::vector<Finding>& findings,
                        const Store::Warn& warn);

}  // namespace gradiff
