#pragma once

#include <string>
#include <string_view>

#include "program/ir/program.h"
#include "support/files.h"

// The `.prog` format. docs/language.md is its reference.
namespace gradiff {

// Checks the syntax but not the types. Throws ProgramError.
Program parse(std::string_view source);

// Reads, parses and checks a file. Throws InputError with "FILE:LINE:COLUMN: expected ...".
Program load_program(const Path& path);

// The one canonical text of a program: `parse(print(p)) == p`.
std::string print(const Program& program);
// Without its body.
std::string print(const Statement& statement);

}  // namespace gradiff
