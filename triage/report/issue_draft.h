#pragma once

// Drafts a bug report for PyTorch's issue tracker.

#include "triage/explain/explain.h"

namespace gradiff {

// Returns Markdown that follows PyTorch's torch.compile bug template, for a person to check and
// file.
std::string draft_issue(const Program& program, const Target& target,
                        const Explanation& explanation, const PyTorch& torch);

}  // namespace gradiff
