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

// For a name that the caller knows to exist.
inline std::string_view content_of(const std::vector<EmbeddedFile>& files, std::string_view name) {
  return std::ranges::find(files, name, &EmbeddedFile::name)->content;
}

}  // namespace gradiff
