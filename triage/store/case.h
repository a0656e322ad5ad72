#pragma once

// A case is a reduced and explained divergence, with everything that goes into its folder.

#include <string>
#include <vector>

#include "triage/store/finding.h"

namespace gradiff {

// A text that does not apply to a case is empty, and gets no file.
struct Case {
  Finding finding;
  // The reduced program, with the `expect` lines that `gradiff replay` needs.
  Program program;
  std::string repro = {};
  std::string issue = {};
  std::string graphs = {};
  std::vector<Sample> samples = {};
};

// Writes `finding.json` after the other files, so that a folder with that file is complete.
void write_case(const Path& folder, const Case& found);

}  // namespace gradiff
