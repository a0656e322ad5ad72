#pragma once

#include <string_view>

// Each fuzz target feeds untrusted bytes to a parser, and passes whatever the parser accepts to the
// code that comes next. The parser may refuse an input with its documented exception. Any other
// exception, and any sanitizer report, is a bug.
namespace gradiff {

// Reads the input as a `.prog` file.
void fuzz_programs(std::string_view input);
// Reads each line of the input as a worker's message, followed by a tab and the payload. The
// messages describe an eager run, a compiled run and the float64 runs, and a `done` ends each.
void fuzz_replies(std::string_view input);
// Reads the input as a finding, as a mark, as a run's record and as a list of known causes.
void fuzz_findings(std::string_view input);

}  // namespace gradiff
