#pragma once

#include "support/embedded.h"

namespace gradiff {

// The Python packages in gradiff_worker/ and triton_on_cpu/.
std::vector<EmbeddedFile> worker_files();
std::vector<EmbeddedFile> triton_on_cpu_files();

}  // namespace gradiff
