#pragma once

// Runs stored programs again and compares each verdict with the program's `expect` lines.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "program/target/expectation.h"
#include "triage/explain/explain.h"

namespace gradiff {

// A replay case is one program on one backend.
struct ReplayCase {
  Path path;
  Program program;
  Target target;
};

struct Replayed {
  enum class Status : uint8_t {
    kAsExpected,
    // The program is expected to agree, but diverges.
    kRegressed,
    // The program is expected to diverge, but agrees.
    kFixedUpstream,
    kChanged,
    // The verdict is unexpected, but the baseline PyTorch diverges too.
    kOld,
    kSkipped,
  };

  Explanation explanation;
  Expectation expected = {};
  Status status = Status::kAsExpected;
  std::optional<VersionVerdict> baseline = {};
  // Whether this result should make a CI run fail.
  bool fails = false;
  double seconds = 0;

  // Whether the program was compiled and compared, or else got exactly the verdict that its file
  // expects.
  bool was_tested() const;
};

// Returns the status's name in JSON output, such as "as_expected" or "fixed_upstream".
std::string_view name_of(Replayed::Status status);

// Returns a phrase that says how the result departs from the expectation, or an empty string.
std::string remark_on(const Replayed& replayed);

// Judges each case in a fresh process, `jobs` cases at once. `report` is called for the cases in
// their given order, and never by two threads at once.
std::vector<Replayed> replay(Engines& engines, const std::vector<ReplayCase>& cases, unsigned jobs,
                             const std::function<void(const ReplayCase&, const Replayed&)>& report);

std::string junit_xml(const std::vector<ReplayCase>& cases, const std::vector<Replayed>& results,
                      const std::string& engine_description);

}  // namespace gradiff
