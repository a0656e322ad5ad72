#pragma once

// The format numbers of stored files. A file that a later release wrote may hold data that this
// release cannot read, so such a file is never replaced.

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "support/files.h"

namespace gradiff {

// The format number of `finding.json`, of campaign folders and of every command's `--json` output.
// Within one format number, fields may be added, but never removed or changed in meaning.
inline constexpr int kJsonFormat = 1;

// Prints JSON with indentation, and replaces any bytes that are not UTF-8.
std::string json_text(const nlohmann::json& json);

// Whether a `.json` or `.prog` file states a newer format than this release writes. Returns false
// for a file that is missing or states no format.
bool is_newer_format(const Path& file);

// Throws InputError if a later release of gradiff wrote the file in a newer format, so that it must
// not be overwritten.
void require_replaceable(const Path& file);
// Throws InputError if the `finding.json` or the `case.prog` in a finding's folder is of a newer
// format.
void require_replaceable_finding(const Path& folder);

}  // namespace gradiff
