#pragma once

// A file that a later release wrote may hold what this one cannot read, so it is never replaced.

#include "support/files.h"

namespace gradiff {

// Whether this `.json` or `.prog` file states a format that is newer than ours. False for a file
// that is missing or states none.
bool is_newer_format(const Path& file);

// Throws InputError if the file is of a newer format.
void require_replaceable(const Path& file);
// The same for the `finding.json` and the `case.prog` of a finding's folder.
void require_replaceable_finding(const Path& folder);

}  // namespace gradiff
