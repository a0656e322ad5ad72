#pragma once

#include <string_view>
#include <vector>

namespace gradiff {

struct WorkerFile {
  std::string_view name;
  std::string_view content;
};

// The Python package in gradiff_worker/, as cmake/embed.cmake built it into the binary.
std::vector<WorkerFile> worker_files();

}  // namespace gradiff
