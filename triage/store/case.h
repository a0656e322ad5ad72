#pragma once

// A case is a reduced and explained divergence, with everything that goes into its folder.

#include <string>
#include <vector>

#include "triage/store/finding.h"

namespace gradiff {

// The contents of a finding's folder. `repro`, `issue` and `graphs` are empty if they do not apply
// to the finding, and then their files are not written.
struct Case {
  Finding finding;
  // The reduced program, with the `expect` lines that `gradiff replay` needs.
  Program program;
  std::string repro = {};
  std::string issue = {};
  std::string graphs = {};
  std::vector<Sample> samples = {};
  // Comment lines for the top of `case.prog`.
  std::string program_comment = {};
  // The id that the finding would have if its cause were not known.
  std::string id_without_cause = {};
};

// Writes a case's files into `folder`. `finding.json` comes last, so a folder that has it is
// complete.
void write_case(const Path& folder, const Case& found);

}  // namespace gradiff
