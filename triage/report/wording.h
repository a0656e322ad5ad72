#pragma once

#include <string>
#include <vector>

#include "triage/explain/explain.h"

namespace gradiff {

// The explanation as a colleague would give it, one paragraph a string. The first is the reason.
std::vector<std::string> in_words(const Explanation& explanation);

}  // namespace gradiff
