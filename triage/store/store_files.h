#pragma once

// File operations that the source files of `Store` share. Nothing outside this folder needs them.

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/error.h"
#include "triage/store/store.h"

namespace gradiff {

inline constexpr size_t kLargestStoredFile = 16U << 20U;

// Parses a JSON file and passes the result to `read`. Throws InputError if the file is damaged, is
// of a newer format, or lacks what `read` asks for.
void read_json(const Path& file, const std::function<void(const nlohmann::json&)>& read);

template <class T>
T load_json(const Path& file) {
  T value;
  read_json(file, [&](const auto& json) { value = json.template get<T>(); });
  return value;
}

// Loads a JSON file as a `T`. If the file cannot be loaded, passes the reason to `warn` and returns
// nothing.
template <class T>
std::optional<T> try_json(const Path& file, const Store::Warn& warn) {
  try {
    return load_json<T>(file);
  } catch (const InputError& error) {
    warn(std::string("skipped: ") + error.what());
    return std::nullopt;
  }
}

template <class T>
std::vector<T> load_all(const Path& folder, const Store::Warn& warn) {
  std::vector<T> items;
  for (const Path& file : list_folder(folder)) {
    if (auto item = try_json<T>(file, warn)) items.push_back(*std::move(item));
  }
  return items;
}

// Returns the path in `folder` at which to store a program. The file name is a hash of `text`, so
// equal programs get the same name on every machine.
Path named_by_content(const Path& folder, const std::string& text);

// Copies every file under `from` that `to` lacks, at any depth.
void copy_missing(const Path& from, const Path& to);

// Calls `fill` to write a finding's files. A new finding's folder is filled under another name and
// then renamed, so that other processes see either all of it or nothing.
void write_finding_folder(const Path& folder, bool is_new,
                          const std::function<void(const Path&)>& fill);

}  // namespace gradiff
