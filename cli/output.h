#pragma once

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

  bool json;
  // Standard output, unless that is taken by JSON.
  Console results;
  Console progress;
};

// Adds the format number.
void print_json(nlohmann::json object);

}  // namespace gradiff
