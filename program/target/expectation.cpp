#include "program/target/expectation.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "program/check/checker.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {

std::vector<int> release_of(std::string_view version) {
  std::vector<int> release;
  for (const std::string& part : split(version, '.')) {
    int number = 0;
    const char* end = part.data() + part.size();
    const auto [stop, error] = std::from_chars(part.data(), end, number);
    if (error == std::errc()) release.push_back(number);
    if (error != std::errc() || stop != end) break;
  }
  while (!release.empty() && release.back() == 0) release.pop_back();
  return release;
}

void validate_expectation(const Statement& expect) {
  for (const std::string param : {"since", "before"}) {
    if (expect[param].is_none() || !release_of(expect[param].word()).empty()) continue;
    throw ProgramError("expect: expected " + param + " to be a version such as \"2.10\"",
                       expect.location);
  }
}

Expectation expectation_for(const Program& program, const Target& target,
                            std::string_view torch_version) {
  const std::vector<int> release = release_of(torch_version);
  for (const Statement& expect : program.expectations) {
    const auto allows = [&](std::string_view param, const auto& test) {
      return expect[param].is_none() || test(expect[param].word());
    };
    if (allows("backend", [&](const auto& name) { return name == target.backend; }) &&
        allows("device", [&](const auto& name) { return name == name_of(target.device); }) &&
        allows("since", [&](const auto& version) { return release >= release_of(version); }) &&
        allows("before", [&](const auto& version) { return release < release_of(version); })) {
      Expectation expectation{expect["verdict"].word()};
      if (!expect["cause"].is_none()) expectation.cause = expect["cause"].word();
      return expectation;
    }
  }
  return {};
}

Block with_regression_guard(const Block& expectations) {
  const auto is_agree = [](const Statement& each) { return each["verdict"] == "agree"; };
  if (std::ranges::any_of(expectations, is_agree)) return expectations;
  Block guarded;
  Block guards;
  for (const Statement& expect : expectations) {
    if (expect["verdict"] != "diverge") append(guarded, std::exchange(guards, {}));
    guarded.push_back(expect);
    if (expect["verdict"] != "diverge") continue;
    guards.push_back(
        make("expect", {"agree", expect["backend"], expect["device"], expect["since"]}));
  }
  append(guarded, std::move(guards));
  return guarded;
}

std::vector<std::string> expected_backends(const Program& program) {
  std::vector<std::string> backends;
  for (const Statement& expect : program.expectations) {
    if (!expect["backend"].is_none()) append_unique(backends, expect["backend"].word());
  }
  return backends;
}

}  // namespace gradiff
