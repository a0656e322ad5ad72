#include "oracles/outcome.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "support/text.h"

namespace gradiff {
namespace {

DivergenceKind kind_of(const Failure& failure) {
  if (failure.kind == Failure::Kind::kException) return DivergenceKind::kException;
  return failure.kind == Failure::Kind::kHang ? DivergenceKind::kHang : DivergenceKind::kCrash;
}

std::string what_happens(const Failure& failure) {
  switch (failure.kind) {
    case Failure::Kind::kException:
      return "raises " + describe(failure);
    case Failure::Kind::kCrash:
      return "dies with " + failure.type;
    case Failure::Kind::kHang:
      return "hangs: " + failure.message;
    case Failure::Kind::kOutOfMemory:
    case Failure::Kind::kUnsupported:
    case Failure::Kind::kNoMemoryLeft:
      break;
  }
  return "takes " + failure.message;
}

// Two exceptions count as the same outcome, and so do two runs that never get as far as one.
int gravity(const std::optional<Failure>& failure) {
  if (!failure) return 0;
  return failure->kind == Failure::Kind::kException ? 1 : 2;
}

// Drops what brackets hold, since that is where messages put shapes, arguments and nodes.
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

bool is_particular(const std::string& word) {
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  if (std::ranges::any_of(word, is_digit) || word.find('/') != std::string::npos) return true;
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"Float", "Half", "Double", "Long", "Bool",
                                              "torch.float", "torch.double"},
      [&](std::string_view dtype) { return word.find(dtype) != std::string::npos; });
}

}  // namespace

std::string at_line(int line) { return line > 0 ? fmt::format(" at line {}", line) : ""; }

std::string normalized_title(const Failure& failure) {
  constexpr size_t kMostWords = 16;
  if (failure.kind == Failure::Kind::kHang) return "no progress";
  if (failure.kind == Failure::Kind::kOutOfMemory) return "out of memory";
  if (failure.kind == Failure::Kind::kCrash) return failure.type;
  // Before `describe` shortens it, or the title would depend on how much the brackets hold.
  const Failure bare{failure.kind, failure.type, without_bracketed(failure.message)};
  std::vector<std::string> words;
  for (const std::string& word : split(describe(bare), ' ')) {
    if (word.empty() || words.size() == kMostWords) continue;
    if (words.empty() || !is_particular(word)) {
      words.push_back(word);
    } else if (words.back() != "_") {
      words.emplace_back("_");
    }
  }
  // A bare assertion says nothing but where it stands.
  if (words.size() < 4) words.push_back("in " + failure.function);
  return join(words, " ");
}

Judgement out_of_memory(const Failure& failure) {
  return {Verdict::kInconclusive,
          fmt::format("memory ran out ({}); free some, or lower --jobs", describe(failure))};
}

std::optional<Judgement> compare_outcomes(const Step& eager, const Step& compiled, bool is_last,
                                          const Sides& sides) {
  for (const auto* failure : {&eager.failure, &compiled.failure}) {
    if (*failure && (*failure)->kind == Failure::Kind::kUnsupported)
      return Judgement{Verdict::kSkipped, (*failure)->message};
    if (*failure && (*failure)->kind == Failure::Kind::kNoMemoryLeft)
      return out_of_memory(**failure);
  }
  const bool eager_fails = gravity(eager.failure) > gravity(compiled.failure);
  if (gravity(eager.failure) == gravity(compiled.failure)) return std::nullopt;
  const Failure& failure = eager_fails ? eager.failure.value() : compiled.failure.value();
  const std::optional<Failure>& other = eager_fails ? compiled.failure : eager.failure;
  if (is_last && failure.own_check) return std::nullopt;
  if (failure.declined && !eager_fails) {
    return Judgement{Verdict::kNotCompiled, "the compiler declines the code: " + describe(failure)};
  }
  const int line = failure.line > 0 ? failure.line : eager.line;
  const std::string compiled_run =
      sides.compiled == "compiled" ? "the compiled run" : sides.compiled;
  const std::string reason = fmt::format(
      "only {}{} {}{}", eager_fails ? sides.eager : compiled_run, at_line(line),
      what_happens(failure),
      other ? fmt::format("; {} {}", eager_fails ? compiled_run : sides.eager, what_happens(*other))
            : "");
  const std::string symptom = (eager_fails ? "only eager: " : "") + normalized_title(failure);
  return Judgement{Verdict::kDiverge, reason,
                   Divergence{kind_of(failure), symptom, "", line, witness::Outcome{eager_fails}}};
}

}  // namespace gradiff
