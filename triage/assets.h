#pragma once

#include "support/embedded.h"

namespace gradiff {

// The files in assets/.
std::vector<EmbeddedFile> triage_assets();

inline std::string_view asset(std::string_view name) { return content_of(triage_assets(), name); }

}  // namespace gradiff
