#pragma once

#include <set>
#include <string>

#include "cli/output.h"
#include "triage/calls/check_report.h"

namespace gradiff {

// Prints a report of `gradiff check` part by part, as it becomes known.
class CheckPrinter {
 public:
  // `script` is the script's name, and `torch` the release under test.
  CheckPrinter(Output& output, std::string script, std::string torch, bool names_backend)
      : output_(output),
        script_(std::move(script)),
        torch_(std::move(torch)),
        names_backend_(names_backend) {}

  // Prints what has not been printed yet. The verdict must be the same in every call.
  void show(const CheckReport& report);

 private:
  Output& output_;
  std::string script_;
  std::string torch_;
  bool names_backend_;
  std::set<std::string> shown_;
};

}  // namespace gradiff
