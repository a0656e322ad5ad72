#pragma once

#include <optional>
#include <string>

#include "support/files.h"
#include "triage/finding.h"
#include "triage/repro.h"

namespace gradiff {

// A reduced and explained divergence, ready to be written.
struct Case {
  Finding finding;
  // With the `expect` lines that `replay` needs.
  Program program;
  std::string repro;
};

struct InvestigationOptions {
  std::string torch_version;
  ReproOptions repro;
  // Replaces the program's names with x0, t0 and so on.
  bool renumber = true;
  // Told the op count of each candidate that is kept.
  std::function<void(int)> on_progress = {};
  // Called once reduction has been cut short. It must let the last few runs go through.
  std::function<void()> on_cut_short = {};
};

// Confirms a divergence in a fresh process, reduces it while it stays the same failure with the
// same known cause or none, and explains the result in another fresh process. Returns nothing if
// the program does not diverge on its own; `first` then says what it does.
std::optional<Case> investigate(Engine& engine, Program program, const Target& target,
                                const InvestigationOptions& options, Judgement& first);

// Writes `case.prog`, `repro.py` and, last, `finding.json`.
void write_case(const Path& folder, const Case& found);

}  // namespace gradiff
