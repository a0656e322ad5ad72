#include "oracles/failure_symptom.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>
#include <vector>

#include "support/text.h"

namespace gradiff {
namespace {

// Drops all bracketed text, since that is where messages put shapes, arguments and graph nodes.
std::string without_bracketed(std::string_view text) {
  std::string kept;
  int depth = 0;
  for (const char c : text) {
    const bool opens = c == '(' || c == '[' || c == '{';
    const bool closes = c == ')' || c == ']' || c == '}';
    if (depth == 0 && !opens && !closes) kept += c;
    depth = std::max(0, depth + static_cast<int>(opens) - static_cast<int>(closes));
  }
  return kept;
}

bool varies_between_cases(const std::string& word) {
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  if (std::ranges::any_of(word, is_digit) || word.find('/') != std::string::npos) return true;
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"Float", "Half", "Double", "Long", "Bool",
                                              "torch.float", "torch.double"},
      [&](std::string_view dtype) { return word.find(dtype) != std::string::npos; });
}

// Returns an exception's message without the parts that vary between programs, such as numbers and
// dtypes. Findings' ids are hashes of the result, so a change here would give known bugs new ids.
std::string normalized_message(const Failure& failure) {
  constexpr size_t kMostWords = 16;
  constexpr size_t kMostCharacters = 4000;
  // Brackets are removed before `describe` truncates the message, so that the result does not
  // depend on the length of the bracketed text.
  const Failure bare{failure.kind, failure.type,
                     without_bracketed(failure.message.substr(0, kMostCharacters))};
  std::vector<std::string> words;
  for (const std::string& word : split(describe(bare), ' ')) {
    if (word.empty() || words.size() == kMostWords) continue;
    if (words.empty() || !varies_between_cases(word)) {
      words.push_back(word);
    } else if (words.back() != "_") {
      words.emplace_back("_");
    }
  }
  // A message of fewer than four words, as from a bare `assert`, cannot tell bugs apart, so the
  // name of the function that raised it is added.
  if (words.size() < 4) words.push_back("in " + failure.function);
  return join(words, " ");
}

}  // namespace

Symptom symptom_of(const Failure& failure) {
  if (failure.kind == Failure::Kind::kHang) return {Symptom::Type::kHang};
  if (failure.kind == Failure::Kind::kOutOfMemory) return {Symptom::Type::kOutOfMemory};
  if (failure.kind == Failure::Kind::kCrash)
    return {.type = Symptom::Type::kCrash, .detail = failure.type};
  return {.type = Symptom::Type::kException, .detail = normalized_message(failure)};
}

}  // namespace gradiff
