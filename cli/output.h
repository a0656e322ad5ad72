#pragma once

// How a command prints its results, its progress and its JSON.

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <vector>

#include "cli/options.h"
#include "support/console.h"

namespace gradiff {

// A command writes all the text that is meant for a person through one `Output`.
struct Output {
  explicit Output(const Options& options);

  void say(std::string_view text);
  // Prints each paragraph wrapped and indented, with control characters replaced.
  void say_paragraphs(const std::vector<std::string>& paragraphs);

  // Returns a callback that prints a warning on standard error. Each distinct warning is printed
  // only once.
  std::function<void(const std::string&)> warner();

  bool json;
  // Results go to standard output, or to standard error if `--json` was given.
  Console results;
  Console progress;
  std::set<std::string> warnings;
};

// Prints `object` on standard output, with a "format" field that holds the version of gradiff's
// JSON format. Throws StorageError if the write fails.
void print_json(nlohmann::json object);

}  // namespace gradiff
