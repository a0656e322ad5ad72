#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace gradiff {

// A file that cmake/embed.cmake built into the binary.
struct EmbeddedFile {
  std::string_view name;
  std::string_view content;
};

// Returns the content of the embedded file called `name`, which must be among `files`.
inline std::string_view content_of(const std::vector<EmbeddedFile>& files, std::string_view name) {
  return std::ranges::find(files, name, &EmbeddedFile::name)->content;
}

}  // namespace gradiff
