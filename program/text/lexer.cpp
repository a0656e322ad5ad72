#include "program/text/lexer.h"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <limits>
#include <utility>

#include "program/check/checker.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Editors and web pages put these characters in place of plain ASCII, so the lexer changes them
// back.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kLookalikes{{
    {"\r\n", "\n"},
    {"\r", "\n"},
    {"\uFEFF", ""},
    {"\u200B", ""},
    {"\u00A0", " "},
    {"\u2212", "-"},
    {"\u2192", "->"},
    {"\u201C", "\""},
    {"\u201D", "\""},
}};

std::string normalize(std::string_view source) {
  std::string text = decode_text(source);
  for (const auto& [from, to] : kLookalikes) text = replace_all(std::move(text), from, to);
  // Some DOS and Windows tools end a text file with the byte 0x1A.
  if (text.ends_with('\x1A')) text.pop_back();
  return text + '\n';
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

class Lexer {
 public:
  explicit Lexer(std::string text) : text_(std::move(text)) {}

  std::vector<Token> run() {
    while (at_ < text_.size()) step();
    tokens_.push_back({Token::Type::kEnd, "", last_line_end_});
    return std::move(tokens_);
  }

 private:
  Location here() const { return {line_, static_cast<int>(at_ - line_start_) + 1}; }

  void emit(Token::Type type, size_t end) {
    tokens_.push_back({type, text_.substr(at_, end - at_), here()});
    at_ = end;
  }

  void step() {
    const char c = text_[at_];
    if (c == '\n') return end_line();
    if (c == '"' || c == '\'') return quoted(c);
    if (c == '-' && text_[at_ + 1] == '>') return emit(Token::Type::kArrow, at_ + 2);
    if (is_digit(c) || c == '-' || c == '+' || c == '.')
      return emit(Token::Type::kNumber, number_end());
    if (in_name(c)) return emit(Token::Type::kName, name_end());
    if (c == '#') {
      at_ = text_.find('\n', at_);
    } else if (c == ' ' || c == '\t' || c == '\f') {
      ++at_;
    } else {
      symbol(c);
    }
  }

  void end_line() {
    if (at_ > line_start_) last_line_end_ = here();
    if (open_brackets_ == 0) tokens_.push_back({Token::Type::kNewline, "", here()});
    line_start_ = ++at_;
    ++line_;
  }

  size_t name_end() const {
    size_t end = at_;
    const auto is_inner_dot = [&] {
      return text_[end] == '.' && in_name(text_[end + 1]) && !is_digit(text_[end + 1]);
    };
    while (in_name(text_[end]) || is_inner_dot()) ++end;
    return end;
  }

  size_t number_end() const {
    size_t end = at_ + 1;
    const auto is_exponent_sign = [&] {
      return (text_[end] == '-' || text_[end] == '+') && std::tolower(text_[end - 1]) == 'e';
    };
    while (in_name(text_[end]) || text_[end] == '.' || is_exponent_sign()) ++end;
    return end;
  }

  void quoted(char quote) {
    const size_t close = text_.find_first_of(std::string{quote, '"', '\n'}, at_ + 1);
    if (text_[close] != quote) throw ProgramError("expected a closing quote on this line", here());
    tokens_.push_back({Token::Type::kText, text_.substr(at_ + 1, close - at_ - 1), here()});
    at_ = close + 1;
  }

  void symbol(char c) {
    if (std::string_view("()[]{},=").find(c) == std::string_view::npos) {
      const auto byte = static_cast<unsigned char>(c);
      throw ProgramError(
          fmt::format("expected a name, a number or one of ( ) [ ] {{ }} , = but found {}",
                      std::isprint(byte) != 0 ? fmt::format("'{}'", c)
                                              : fmt::format("the byte 0x{:02X}", byte)),
          here());
    }
    if (c == '(' || c == '[') ++open_brackets_;
    if ((c == ')' || c == ']') && open_brackets_ > 0) --open_brackets_;
    emit(Token::Type::kSymbol, at_ + 1);
  }

  std::string text_;
  std::vector<Token> tokens_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
  int open_brackets_ = 0;
  Location last_line_end_{1, 1};
};

}  // namespace

std::string describe(const Token& token) {
  constexpr size_t kLongest = 40;
  if (token.type == Token::Type::kNewline) return "the end of the line";
  if (token.type == Token::Type::kEnd) return "the end of the file";
  return fmt::format("'{}'", printable(token.text.substr(0, kLongest)));
}

std::vector<Token> tokenize(std::string_view source) { return Lexer(normalize(source)).run(); }

std::optional<Value> constant_named(std::string_view name) {
  if (name == "true" || name == "True") return true;
  if (name == "false" || name == "False") return false;
  if (name == "none" || name == "None") return kNone;
  if (name == "inf") return std::numeric_limits<double>::infinity();
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

}  // namespace gradiff
