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

// What editors and web pages put in place of ASCII.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kLookalikes{{
    {"\r\n", "\n"},
    {"\r", "\n"},
    {"\uFEFF", ""},
    {"\u200B", ""},
    {"\u00A0", " "},
    {"\u2212", "-"},
    {"\u201C", "\""},
    {"\u201D", "\""},
}};

std::string utf16_to_utf8(std::string_view bytes) {
  const size_t low = bytes[0] == '\xFF' ? 0 : 1;
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const unsigned unit = static_cast<unsigned char>(bytes[at + low]) |
                          static_cast<unsigned>(static_cast<unsigned char>(bytes[at + 1 - low]))
                              << 8U;
    const auto put = [&](unsigned byte) { text += static_cast<char>(byte); };
    if (unit < 0x80) {
      put(unit);
      continue;
    }
    if (unit >= 0x800) put(0xE0U | unit >> 12U);
    put((unit >= 0x800 ? 0x80U : 0xC0U) | (unit >> 6U & 0x3FU));
    put(0x80U | (unit & 0x3FU));
  }
  return text;
}

std::string normalize(std::string_view source) {
  const bool utf16 = source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF");
  std::string text = utf16 ? utf16_to_utf8(source) : std::string(source);
  for (const auto& [from, to] : kLookalikes) text = replace_all(std::move(text), from, to);
  if (text.ends_with('\x1A')) text.pop_back();  // DOS's end-of-file mark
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
    while (in_name(text_[end])) ++end;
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
