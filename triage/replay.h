#pragma once

#include "program/target/expectation.h"
#include "triage/explain/explain.h"

namespace gradiff {

// One program on one backend.
struct ReplayCase {
  Path path;
  Program program;
  Target target;
};

struct Replayed {
  enum class Status : uint8_t {
    kAsExpected,
    // It should agree and diverges, or the reverse.
    kRegressed,
    kFixedUpstream,
    kChanged,
    // Unexpected, but the baseline diverges too.
    kOld,
    kSkipped,
  };

  Explanation explanation;
  Expectation expected = {};
  Status status = Status::kAsExpected;
  std::optional<VersionVerdict> baseline = {};
  // Whether it should fail a CI run.
  bool fails = false;
  double seconds = 0;

  // Whether it was compiled and compared, or else got the very verdict that its file names.
  bool was_tested() const;
};

// "as_expected", "regressed", "fixed_upstream", "changed", "old" or "skipped".
std::string_view name_of(Replayed::Status status);

// What is remarkable about it, as a phrase, or nothing.
std::string remark_on(const Replayed& replayed);

// Judges each case in a fresh process, `jobs` at once. `report` is told of each in order, by one
// thread at a time.
std::vector<Replayed> replay(Engines& engines, const std::vector<ReplayCase>& cases, unsigned jobs,
                             const std::function<void(const ReplayCase&, const Replayed&)>& report);

std::string junit_xml(const std::vector<ReplayCase>& cases, const std::vector<Replayed>& results,
                      const std::string& pool);

}  // namespace gradiff
