#include "triage/store/formats.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "program/check/checker.h"
#include "program/text/lexer.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/numbers.h"

namespace gradiff {
namespace {

// Whether a program's first line, `gradiff N`, states a newer format than this release writes. Only
// that line is read, because this release may be unable to tokenize the rest of a newer program.
bool states_newer_format(std::string_view program) {
  const auto is_content = [](const Token& token) {
    return token.type != Token::Type::kNewline && token.type != Token::Type::kEnd;
  };
  try {
    for (size_t end = 0; end < program.size();) {
      end = program.find('\n', end + 1);
      const std::vector<Token> tokens = filter(tokenize(program.substr(0, end)), is_content);
      if (tokens.empty()) continue;
      return tokens.size() > 1 && tokens[0].is("gradiff") &&
             read_whole<double>(tokens[1].text).value_or(0) > kProgramFormat;
    }
  } catch (const ProgramError&) {
  }
  return false;
}

}  // namespace

std::string json_text(const nlohmann::json& json) {
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

bool is_newer_format(const Path& file) {
  // The size limit for reading the file is far above what this release writes, so that a larger
  // file from a later release is still recognised as newer.
  constexpr size_t kLargestFile = size_t{1} << 30U;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;
  const std::string text = read_file(file, kLargestFile);
  if (file.extension() == ".prog") return states_newer_format(text);
  const auto json = nlohmann::json::parse(text, nullptr, false);
  return json.contains("format") && json["format"].is_number() &&
         json["format"].get<double>() > kJsonFormat;
}

void require_replaceable(const Path& file) {
  if (!is_newer_format(file)) return;
  throw InputError(
      fmt::format("{} was written by a newer gradiff, and is not overwritten; name another folder",
                  file.string()));
}

void require_replaceable_finding(const Path& folder) {
  for (const char* name : {"finding.json", "case.prog"}) require_replaceable(folder / name);
}

}  // namespace gradiff
