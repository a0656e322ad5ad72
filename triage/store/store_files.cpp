#include "triage/store/store_files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "support/text.h"
#include "triage/store/formats.h"

namespace gradiff {

void read_json(const Path& file, const std::function<void(const nlohmann::json&)>& read) {
  try {
    const auto json = nlohmann::json::parse(read_file(file, kLargestStoredFile));
    if (json.at("format").get<double>() > kJsonFormat)
      throw InputError(fmt::format("{} needs a newer gradiff", file.string()));
    read(json);
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{} is damaged: {}", file.string(), printable(error.what())));
  }
}

Path named_by_content(const Path& folder, const std::string& text) {
  return folder / (content_name(text) + ".prog");
}

void copy_missing(const Path& from, const Path& to) {
  for (const Path& entry : list_folder(from)) {
    const Path target = to / entry.filename();
    if (std::filesystem::is_directory(std::filesystem::symlink_status(entry))) {
      copy_missing(entry, target);
    } else if (!std::filesystem::exists(target)) {
      write_file(target, read_file(entry, kLargestStoredFile));
    }
  }
}

void write_finding_folder(const Path& folder, bool is_new,
                          const std::function<void(const Path&)>& fill) {
  if (!is_new) return fill(folder);
  const Path draft = folder.parent_path() / ("." + folder.filename().string());
  std::filesystem::remove_all(draft);
  fill(draft);
  // If a new finding's folder already exists, its `finding.json` was unreadable. The folder is
  // replaced, but its hits and notes are carried over.
  for (const char* part : {"hits", "notes"}) copy_missing(folder / part, draft / part);
  if (std::filesystem::exists(folder))
    std::filesystem::rename(
        folder, folder.parent_path() /
                    fmt::format(".{}.damaged.{}", folder.filename().string(), ::getpid()));
  std::filesystem::rename(draft, folder);
}

}  // namespace gradiff
