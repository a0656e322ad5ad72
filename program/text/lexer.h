#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

struct Token {
  enum class Type : uint8_t { kName, kNumber, kText, kSymbol, kArrow, kNewline, kEnd };

  Type type;
  // The token's characters. For quoted text, these are without the quotes.
  std::string text;
  Location location;

  bool is(char symbol) const { return type == Type::kSymbol && text[0] == symbol; }
  bool is(std::string_view name) const { return type == Type::kName && text == name; }
  // Whether the token is a name with dots, such as `torch.linalg.qr`.
  bool is_qualified() const { return type == Type::kName && text.find('.') != std::string::npos; }
};

// Describes a token for an error message, as "'foo'" or "the end of the line".
std::string describe(const Token& token);

// Splits a file into tokens, of which the last two are a newline and `kEnd`. Comments are dropped,
// as are newlines inside brackets. The file may be UTF-8 or UTF-16, with any line ends. Throws
// ProgramError.
std::vector<Token> tokenize(std::string_view source);

// The value of a built-in name such as `true` or `nan`. Empty for any other name.
std::optional<Value> constant_named(std::string_view name);

}  // namespace gradiff
