#pragma once

#include <string>
#include <string_view>

#include "program/ir/program.h"
#include "support/files.h"

// Reads and writes the `.prog` format, which docs/language.md describes.
namespace gradiff {

// Parses a program, and checks its syntax but not its types. Throws ProgramError.
Program parse(std::string_view source);

// Reads, parses and checks a file. Throws InputError with "FILE:LINE:COLUMN: expected ...".
Program load_program(const Path& path);

// Prints the canonical text of a program, for which `parse(print(p)) == p` holds.
std::string print(const Program& program);
// Prints one statement on one line, without the body of a scope.
std::string print(const Statement& statement);

}  // namespace gradiff
