#pragma once

// Lists of words that summarize a program, for signatures and for matching known causes.

#include <string>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

// The sorted names of a reduced program's ops and constructs, without the names that nearly every
// program has. Ids hash these terms, so the terms of an existing program must never change.
std::vector<std::string> signature_terms(const Program& program, bool with_ops = true);

// The names of all of a program's ops, constructs and settings, and of every option that the
// program sets. The `uses` field of a known cause is matched against these names.
std::vector<std::string> names_used(const Program& program);

}  // namespace gradiff
