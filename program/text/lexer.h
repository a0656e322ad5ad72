#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

struct Token {
  enum class Type : uint8_t { kName, kNumber, kText, kSymbol, kNewline, kEnd };

  Type type;
  // Without the quotes, for kText.
  std::string text;
  Location location;

  bool is(char symbol) const { return type == Type::kSymbol && text[0] == symbol; }
  bool is(std::string_view name) const { return type == Type::kName && text == name; }
};

// "'foo'" or "the end of the line", for error messages.
std::string describe(const Token& token);

// Ends in a newline and then kEnd. Drops comments, and newlines inside brackets. Reads UTF-8 and
// UTF-16, with any line ends. Throws ProgramError.
std::vector<Token> tokenize(std::string_view source);

// What a name such as `true` or `nan` stands for.
std::optional<Value> constant_named(std::string_view name);

}  // namespace gradiff
