#pragma once

// The files in triage/assets/ are built into the binary, and these functions return them.

#include "support/embedded.h"

namespace gradiff {

std::vector<EmbeddedFile> triage_assets();

inline std::string_view asset(std::string_view name) { return content_of(triage_assets(), name); }

}  // namespace gradiff
