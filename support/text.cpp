#include "support/text.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <numeric>

namespace gradiff {
namespace {

bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (a[i - 1] == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// The length of the UTF-8 sequence that starts `text`. 0 unless it is well formed and a character
// that XML allows, which surrogates, U+FFFE and U+FFFF are not.
size_t xml_character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if (std::countl_one(next) != 1) return 0;
    code = code << 6U | (next & 0x3fU);
  }
  constexpr std::array<uint32_t, 3> kLeastOfLength{0x80, 0x800, 0x10000};
  const bool is_excluded = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
  return code >= kLeastOfLength.at(length - 2) && code <= 0x10ffff && !is_excluded ? length : 0;
}

}  // namespace

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) joined += separator;
    joined += parts[i];
  }
  return joined;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string wrap(std::string_view text, size_t width, std::string_view indent) {
  std::vector<std::string> lines;
  for (const std::string& word : split(text, ' ')) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > width) {
      lines.push_back(std::string(indent) + word);
    } else {
      lines.back() += " " + word;
    }
  }
  return join(lines, "\n");
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& candidates) {
  constexpr size_t kLongestTypo = 64;
  if (typed.size() > kLongestTypo) return "";
  size_t best_distance = std::min(typed.size(), std::max<size_t>(3, typed.size() / 3 + 1));
  const std::string* best = nullptr;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(typed, candidate);
    if (distance < best_distance) {
      best_distance = distance;
      best = &candidate;
    }
  }
  return best == nullptr ? "" : fmt::format("; did you mean '{}'?", *best);
}

std::string shell_quote(std::string_view text) {
  const bool plain = !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./=:,+@").find(c) != std::string_view::npos;
  });
  if (plain) return std::string(text);
  return "'" + replace_all(std::string(text), "'", R"('\'')") + "'";
}

std::string python_quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (is_control(c)) {
      quoted += fmt::format("\\x{:02x}", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, is_control, ' ');
  return result;
}

std::string xml_escape(std::string_view text) {
  const std::string plain = printable(text);
  std::string escaped;
  for (std::string_view rest = plain; !rest.empty();) {
    const size_t length = xml_character_length(rest);
    if (length == 0) {
      // Written as a shell would show the byte, so that different file names stay different.
      escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(rest[0]));
    } else if (std::string_view("<>&\"'").find(rest[0]) != std::string_view::npos) {
      escaped += "&#" + std::to_string(rest[0]) + ";";
    } else {
      escaped += rest.substr(0, length);
    }
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

std::string markdown_escape(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    // With '@' and '#', a draft would notify people and issues when it is filed.
    const bool is_markup = std::string_view("\\`*_[]<>&|~$!#@").find(c) != std::string_view::npos;
    escaped += is_markup ? std::string{'\\', c} : std::string(1, c);
  }
  return escaped;
}

uint64_t hash64(std::string_view text) { return XXH64(text.data(), text.size(), 0); }

std::string content_name(std::string_view text) {
  return fmt::format("{:012x}", hash64(text) >> 16U);
}

}  // namespace gradiff
