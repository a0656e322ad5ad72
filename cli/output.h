#pragma once

#include <functional>
#include <set>

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "cli/options.h"
#include "support/console.h"

namespace gradiff {

// Where a command writes for a person.
struct Output {
  explicit Output(const Options& options);

  void say(std::string_view text);
  // Wrapped and indented, one under the other.
  void say_paragraphs(const std::vector<std::string>& paragraphs);

  // Says each warning once.
  std::function<void(const std::string&)> warner();

  bool json;
  // Standard output, unless that is taken by JSON.
  Console results;
  Console progress;
  std::set<std::string> warnings;
};

// Adds the format number. Throws StorageError, as `Output::say` does, if the text is lost.
void print_json(nlohmann::json object);

}  // namespace gradiff
