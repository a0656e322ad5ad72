#include "fuzz/reporter.h"

#include <utility>

#include "support/containers.h"

namespace gradiff {
namespace {

constexpr size_t kMostSkipsExplained = 10;
constexpr double kSecondsBetweenReports = 0.25;

}  // namespace

void Reporter::add_lines(std::vector<uint32_t> lines) {
  append(unreported_lines_, std::move(lines));
}

void Reporter::explain_skip(const std::string& reason) {
  if (skip_reasons_.size() < kMostSkipsExplained && skip_reasons_.insert(reason).second)
    send_message(supervisor_, job_message::Remark{"skipped a program: " + reason});
}

bool Reporter::is_due() const { return since_report_.seconds() > kSecondsBetweenReports; }

void Reporter::report(const Counts& counts, size_t pending, const std::string& activity) {
  since_report_ = {};
  send_message(supervisor_, job_message::Progress{counts, std::exchange(unreported_lines_, {}),
                                                  pending, activity});
}

}  // namespace gradiff
