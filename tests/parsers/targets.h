#pragma once

#include <string_view>

// Each feeds untrusted bytes to a parser, and what it accepts to the code that comes next. A
// refusal by the documented exception is a pass. Any other exception, like a sanitizer's report, is
// a bug.
namespace gradiff {

// A `.prog` file.
void fuzz_programs(std::string_view input);
// A worker's messages, one a line, each followed by a tab and its payload: an eager run, a compiled
// run and the float64 runs, each ended by a `done`.
void fuzz_replies(std::string_view input);
// A JSON file, as a finding, a note, a run and a list of known causes.
void fuzz_findings(std::string_view input);

}  // namespace gradiff
