#pragma once

#include <map>
#include <string>

#include "generators/selection.h"

namespace gradiff {

// Makes the selection favour the ops, settings, optional passes and patterns that some of PyTorch's
// source mentions or is named after. `texts` maps each file's path to the part of it that matters.
void favour_mentioned(Selection& selection, const std::map<std::string, std::string>& texts);

}  // namespace gradiff
