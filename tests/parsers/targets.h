#pragma once

#include <string_view>

// Each fuzz target feeds untrusted bytes to a parser, and passes whatever the parser accepts to the
// code that comes next. The parser may refuse an input with its documented exception. Any other
// exception, and any sanitizer report, is a bug.
namespace gradiff {

// Reads the input as a `.prog` file.
void fuzz_programs(std::string_view input);
// Reads each line of the input as a message from a Python worker: a JSON header, a tab and a
// payload. The messages are taken as the replies for an eager run, a compiled run and the float64
// runs, in that order. A `done` message ends each reply.
void fuzz_replies(std::string_view input);
// Reads the input as an entry of the catalogue, and matches a divergence with it.
void fuzz_catalogue(std::string_view input);
// Reads the input as each kind of JSON file that triage loads: a finding, a note from `gradiff
// triage --mark`, the record of a campaign's run or of its coverage, and a list of known causes.
void fuzz_findings(std::string_view input);

}  // namespace gradiff
