#pragma once

// Presents an explanation to the user, as English paragraphs or as JSON.

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "triage/explain/explain.h"

namespace gradiff {

// Returns one string for each paragraph. The first paragraph is the reason for the verdict.
std::vector<std::string> in_words(const Explanation& explanation);

// Returns a paragraph with the cause's name, status, description, versions and links.
std::string cause_in_words(const Cause& cause);

// Writes the fields that `check --json` and `replay --json` print for each verdict.
void to_json(nlohmann::json& json, const Explanation& explanation);

}  // namespace gradiff
