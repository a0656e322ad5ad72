#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace gradiff {

// Parses the whole of `text` as a number. Returns nothing if it is not one or does not fit
// `Number`.
template <class Number>
std::optional<Number> read_whole(std::string_view text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace gradiff
