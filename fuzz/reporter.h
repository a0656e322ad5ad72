#pragma once

// Sends a job's progress to the supervisor.

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "fuzz/job_messages.h"
#include "support/clock.h"

namespace gradiff {

class Reporter {
 public:
  explicit Reporter(const Channel& supervisor) : supervisor_(supervisor) {}

  // Keeps newly reached compiler lines for the next report.
  void add_lines(std::vector<uint32_t> lines);
  // Tells the user why a program was skipped. Each distinct reason is shown once, and only the
  // first `kMostSkipsExplained` reasons are shown at all.
  void explain_skip(const std::string& reason);

  // Whether it is time to send the supervisor another progress report, to keep its status line
  // fresh.
  bool is_due() const;
  void report(const Counts& counts, size_t pending, const std::string& activity);

 private:
  const Channel& supervisor_;
  std::vector<uint32_t> unreported_lines_;
  std::set<std::string> skip_reasons_;
  Stopwatch since_report_;
};

}  // namespace gradiff
