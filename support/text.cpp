#include "support/text.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/endian/conversion.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <cctype>
#include <numeric>

namespace gradiff {
namespace {

bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }

// The Levenshtein distance: how many insertions, deletions and replacements turn `a` into `b`.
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

// The length in bytes of the character that starts `text`, or 0 if that is not valid UTF-8 or is
// one of the two code points that XML forbids.
size_t xml_character_length(std::string_view text) {
  namespace utf = boost::locale::utf;
  const char* end = text.data();
  const utf::code_point code = utf::utf_traits<char>::decode(end, text.data() + text.size());
  const bool is_allowed = utf::is_valid_codepoint(code) && code != 0xfffe && code != 0xffff;
  return is_allowed ? end - text.data() : 0;
}

}  // namespace

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return boost::join(parts, separator);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  boost::split(parts, text, [=](char c) { return c == separator; });
  return parts;
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  boost::replace_all(text, from, to);
  return text;
}

std::string decode_text(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return std::string(bytes.substr(3));
  const bool is_big_endian = bytes.starts_with("\xFE\xFF");
  if (!is_big_endian && !bytes.starts_with("\xFF\xFE")) return std::string(bytes);
  const auto load = is_big_endian ? boost::endian::load_big_u16 : boost::endian::load_little_u16;
  // Each 16-bit unit is converted alone, so that a damaged surrogate pair cannot swallow a newline.
  std::u32string units;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2)
    units += static_cast<char32_t>(load(reinterpret_cast<const unsigned char*>(&bytes[at])));
  return boost::locale::conv::utf_to_utf<char>(units);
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
      // A byte that is not valid in XML is written as `\xNN` and not dropped, so that two file
      // names that differ only in such bytes still differ in the output.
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
    // Besides Markdown's own markup, '@' and '#' are escaped. Otherwise a draft bug report that is
    // pasted into GitHub would notify users and link to unrelated issues.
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
