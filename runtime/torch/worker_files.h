#pragma once

#include "support/embedded.h"

namespace gradiff {

// The Python package in gradiff_worker/.
std::vector<EmbeddedFile> worker_files();

}  // namespace gradiff
