#include "oracles/outcome.h"

#include <fmt/core.h>

#include <utility>

#include "oracles/failure_symptom.h"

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

// Returns 0 for no failure, 1 for an exception, and 2 for anything worse, such as a crash or a
// hang. Two runs with equal severity count as having the same outcome.
int severity_of(const std::optional<Failure>& failure) {
  if (!failure) return 0;
  return failure->kind == Failure::Kind::kException ? 1 : 2;
}

}  // namespace

std::string at_line(int line) { return line > 0 ? fmt::format(" at line {}", line) : ""; }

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
  const bool eager_fails = severity_of(eager.failure) > severity_of(compiled.failure);
  if (severity_of(eager.failure) == severity_of(compiled.failure)) return std::nullopt;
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
  Symptom symptom = symptom_of(failure);
  symptom.eager_fails = eager_fails;
  Divergence divergence{kind_of(failure), std::move(symptom), "", line,
                        witness::Outcome{eager_fails}};
  if (failure.kind == Failure::Kind::kException)
    divergence.error = {failure.type, failure.message, failure.traceback, failure.function};
  return Judgement{Verdict::kDiverge, reason, std::move(divergence)};
}

}  // namespace gradiff
