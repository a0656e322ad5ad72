// String helpers: splitting and joining, decoding, quoting for other languages, and hashing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gradiff {

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
// Splits `text` at each `separator`. Empty parts are kept, so "a,,b" gives "a", "" and "b", and an
// empty text gives one empty part.
std::vector<std::string> split(std::string_view text, char separator);
std::string replace_all(std::string text, std::string_view from, std::string_view to);

// Converts a file's bytes to UTF-8. A leading byte-order mark says whether they are UTF-8 or
// UTF-16, and is removed. Bytes without a mark are returned unchanged. UTF-16 loses its surrogates,
// which encode characters such as emoji that a program can hold only in a comment.
std::string decode_text(std::string_view bytes);

// Writes a count with its noun in the singular or plural: "1 op", "3 ops".
std::string counted(uint64_t count, std::string_view noun);

// Breaks `text` at spaces into lines that start with `indent`. Only a line with one long word is
// wider than `width`.
std::string wrap(std::string_view text, size_t width, std::string_view indent = "");

// Returns "; did you mean 'x'?" for the candidate closest to `typed`, or "" if none is close.
std::string suggestion(std::string_view typed, const std::vector<std::string>& candidates);

// Quotes any text so that a POSIX shell reads it as one word.
std::string shell_quote(std::string_view text);

// Quotes any text as a Python string literal.
std::string python_quote(std::string_view text);

// Escapes any text for use in an XML element or attribute.
std::string xml_escape(std::string_view text);
// Escapes any text so that a Markdown paragraph shows it literally.
std::string markdown_escape(std::string_view text);

// Replaces control characters with spaces, so that untrusted text cannot send escape sequences to a
// terminal.
std::string printable(std::string_view text);

uint64_t hash64(std::string_view text);
// Hashes `text` to twelve hex digits, which are the same on every machine and in every release.
std::string content_name(std::string_view text);

}  // namespace gradiff
