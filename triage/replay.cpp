#include "triage/replay.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <mutex>

#include "program/check/checker.h"
#include "support/clock.h"
#include "support/containers.h"
#include "support/text.h"
#include "triage/report/wording.h"

namespace gradiff {
namespace {

using Status = Replayed::Status;

Explanation explain_or_skip(Engines& engines, const ReplayCase& each) {
  if (each.target.is_interpreted()) {
    PyTorch& torch = *engines.pool().torch();
    if (const std::string lack = torch.why_no_interpreter(); !lack.empty())
      return {{Verdict::kSkipped, split(lack, '\n')[0]}};
    torch.prepare(each.target);
  }
  try {
    check(each.program, each.target.device, Strictness::kLenient);
  } catch (const ProgramError& error) {
    return {{Verdict::kSkipped,
             fmt::format("autocast on {} gives it other dtypes: line {}: {}",
                         name_of(each.target.device), error.location().line, error.what())}};
  }
  return explain(engines, *engines.pool().make_engine(), each.program, each.target);
}

Status status_of(const Explanation& explanation, const Expectation& expected) {
  const Judgement& judgement = explanation.judgement;
  if (judgement.verdict == Verdict::kSkipped) return Status::kSkipped;
  const std::string_view verdict = judgement.agrees() ? "agree" : name_of(judgement.verdict);
  const bool has_cause = !expected.cause || explanation.cause_name() == expected.cause;
  if (expected.verdict == "any" || (verdict == expected.verdict && has_cause))
    return Status::kAsExpected;
  if (judgement.diverges() && expected.verdict == "agree") return Status::kRegressed;
  return judgement.agrees() && expected.verdict == "diverge" ? Status::kFixedUpstream
                                                             : Status::kChanged;
}

Replayed replay_one(Engines& engines, const ReplayCase& each) {
  const Stopwatch watch;
  Replayed result{explain_or_skip(engines, each),
                  expectation_for(each.program, each.target, engines.pool().torch_version())};
  result.status = status_of(result.explanation, result.expected);
  result.fails = result.status != Status::kAsExpected && result.status != Status::kSkipped;
  const Judgement& judgement = result.explanation.judgement;
  if (result.fails) result.baseline = engines.on_baseline(each.program, each.target, judgement);
  if (result.baseline) {
    // With `--baseline`, a program with an unexpected verdict passes if it agrees, or if the
    // baseline PyTorch diverges too. An invalid program always fails, because it no longer tests
    // anything.
    const bool is_old = result.baseline->diverges() && judgement.verdict != Verdict::kInvalid;
    result.fails = !judgement.agrees() && !is_old;
    if (!judgement.agrees() && is_old) result.status = Status::kOld;
  }
  result.seconds = watch.seconds();
  return result;
}

}  // namespace

bool Replayed::was_tested() const {
  const Judgement& judgement = explanation.judgement;
  return judgement.agrees() || judgement.diverges() ||
         name_of(judgement.verdict) == expected.verdict;
}

std::string_view name_of(Status status) {
  constexpr std::array kNames{"as_expected", "regressed", "fixed_upstream",
                              "changed",     "old",       "skipped"};
  return kNames.at(static_cast<size_t>(status));
}

std::string remark_on(const Replayed& replayed) {
  const Expectation& expected = replayed.expected;
  const bool is_verb = expected.verdict == "agree" || expected.verdict == "diverge";
  const std::string should = fmt::format("should {}{}{}", is_verb ? "" : "be ", expected.verdict,
                                         expected.cause ? " through " + *expected.cause : "");
  const std::optional<VersionVerdict>& baseline = replayed.baseline;
  const std::string on_baseline =
      baseline ? fmt::format(" (baseline {}: {}{})", baseline->torch, name_of(baseline->verdict),
                             baseline->is_other_kind ? ", but in another way" : "")
               : "";
  switch (replayed.status) {
    case Status::kRegressed:
      return "REGRESSED: " + should + on_baseline;
    case Status::kFixedUpstream:
      return "FIXED UPSTREAM: it was expected to diverge; end its expectation with before=";
    case Status::kChanged:
      return "CHANGED: " + should + on_baseline;
    case Status::kOld:
      return fmt::format("not new: {} on {}", name_of(baseline->verdict), baseline->torch);
    default:
      return "";
  }
}

std::vector<Replayed> replay(
    Engines& engines, const std::vector<ReplayCase>& cases, unsigned jobs,
    const std::function<void(const ReplayCase&, const Replayed&)>& report) {
  std::vector<std::optional<Replayed>> results(cases.size());
  std::mutex reporting;
  size_t reported = 0;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      for (size_t index = next++; index < cases.size(); index = next++) {
        Replayed result = replay_one(engines, cases[index]);
        const std::scoped_lock lock(reporting);
        results[index] = std::move(result);
        for (; reported < cases.size() && results[reported]; ++reported)
          report(cases[reported], *results[reported]);
      }
    } catch (...) {
      next = cases.size();
      throw;
    }
  };
  std::vector<std::future<void>> threads(std::min<size_t>(jobs, cases.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
  return map_to_vector(results,
                       [](const std::optional<Replayed>& result) { return result.value(); });
}

std::string junit_xml(const std::vector<ReplayCase>& cases, const std::vector<Replayed>& results,
                      const std::string& engine_description) {
  std::string body;
  double seconds = 0;
  for (size_t i = 0; i < cases.size(); ++i) {
    const Replayed& result = results[i];
    const std::string words =
        join(map_to_vector(in_words(result.explanation),
                           [](const std::string& each) { return xml_escape(each); }),
             "\n");
    std::string content =
        fmt::format("<system-out>{}\n{}</system-out>", xml_escape(remark_on(result)), words);
    if (result.fails) {
      content = fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                            name_of(result.status), xml_escape(remark_on(result)), words);
    } else if (result.status == Status::kSkipped) {
      content = fmt::format(R"(<skipped message="{}"/>)",
                            xml_escape(result.explanation.judgement.reason));
    }
    body +=
        fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.2f}\">{}</testcase>\n",
                    xml_escape(cases[i].target.backend), xml_escape(cases[i].path.string()),
                    result.seconds, content);
    seconds += result.seconds;
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"gradiff replay with {}\" tests=\"{}\" failures=\"{}\" errors=\"0\" "
      "skipped=\"{}\" time=\"{:.2f}\">\n"
      "{}  </testsuite>\n</testsuites>\n",
      xml_escape(engine_description), cases.size(),
      std::ranges::count(results, true, &Replayed::fails),
      std::ranges::count(results, Status::kSkipped, &Replayed::status), seconds, body);
}

}  // namespace gradiff
