#pragma once

#include "support/embedded.h"

namespace gradiff {

// The files of the Python packages gradiff_worker and triton_on_cpu, which are built into the
// binary.
std::vector<EmbeddedFile> worker_files();
std::vector<EmbeddedFile> triton_on_cpu_files();

}  // namespace gradiff
