#pragma once

#include "triage/store/store.h"

namespace gradiff {

// One self-contained HTML page of a campaign's findings and progress. assets/page.js draws it.
std::string render_page(const Store& store, const std::vector<Finding>& findings,
                        const Store::Warn& warn);

}  // namespace gradiff
