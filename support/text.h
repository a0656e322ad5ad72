#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gradiff {

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::vector<std::string> split(std::string_view text, char separator);
std::string replace_all(std::string text, std::string_view from, std::string_view to);

// "1 op", "3 ops".
std::string counted(uint64_t count, std::string_view noun);

// Breaks at spaces so that lines, with `indent` before each, fit `width` where they can.
std::string wrap(std::string_view text, size_t width, std::string_view indent = "");

// "; did you mean 'x'?" for the closest candidate, or nothing when none is close.
std::string suggestion(std::string_view typed, const std::vector<std::string>& candidates);

// One word for a POSIX shell, whatever `text` holds.
std::string shell_quote(std::string_view text);

// A Python string literal, whatever `text` holds.
std::string python_quote(std::string_view text);

// Text for an XML element or attribute, and for a Markdown paragraph, whatever `text` holds.
std::string xml_escape(std::string_view text);
std::string markdown_escape(std::string_view text);

// Replaces control characters, so that foreign text cannot steer a terminal.
std::string printable(std::string_view text);

uint64_t hash64(std::string_view text);
// Twelve hex digits that name `text` on every machine and in every release.
std::string content_name(std::string_view text);

}  // namespace gradiff
