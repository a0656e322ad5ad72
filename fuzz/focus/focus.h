#pragma once

// Steers a campaign towards the lines of PyTorch that `--focus` names.

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "fuzz/focus/focus_part.h"
#include "generators/selection.h"
#include "program/ir/program.h"
#include "runtime/torch/inspection.h"
#include "support/rng.h"

namespace gradiff {

// Steers in two ways. The ops, settings and patterns that the focused code mentions are drawn more
// often, and the programs that reach its least visited lines are the ones that get mutated.
class Focus {
 public:
  // A focus without lines, which changes nothing.
  Focus() = default;
  // Finds the parts in the listed source. Throws InputError if it lacks one, or lacks the change
  // that a diff makes.
  Focus(const std::vector<FocusPart>& parts, const SourceListing& source);

  const std::vector<SourceLine>& lines() const { return lines_; }
  std::vector<std::string> files() const;

  // Makes the selection favour what the focused code mentions.
  void steer(Selection& selection) const;

  // Notes the lines that a program reached, and returns how many in the focus were new. The program
  // is kept for mutation if `may_be_mutated` and it reached a line that few others have.
  int record(const Program& program, const std::vector<SourceLine>& reached, bool may_be_mutated);
  // Draws a kept program, or returns null if there is none.
  const Program* draw_parent(Rng& rng) const;

 private:
  struct Parent {
    Program program;
    std::vector<uint32_t> rare_lines;
  };

  void add_diff(const FocusPart& part, const SourceListing& source);

  std::vector<SourceLine> lines_;
  // The source text in and around the focused lines, by file.
  std::map<std::string, std::string> texts_;
  // How many programs have reached each line of the focused files, by the line's id.
  std::unordered_map<uint32_t, int> visits_;
  std::vector<Parent> parents_;
};

}  // namespace gradiff
