#pragma once

// Keeps a job from spending its compiles on findings that it already has.

#include <map>
#include <string>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

// Learns for each finding how often a program with all of the finding's ops and constructs shows
// it again. One failure hides whatever else a program could have shown, so such a compile is lost.
class Repeats {
 public:
  bool knows(const std::string& id) const { return findings_.contains(id); }
  // Starts to watch for the finding whose reduced program is `reduced`.
  void add_finding(const std::string& id, const Program& reduced);
  void add_hit(const std::string& id);
  // Counts a program that has run, whatever it showed.
  void add_program(const Program& program);

  // Returns the probability with which a candidate program should be allowed to run. It is never
  // 0, so that the estimates can recover and other bugs in the same ops can still be found.
  double acceptance(const Program& candidate) const;

 private:
  struct Record {
    std::vector<std::string> terms;
    int hits = 1;
    // How many programs had all of `terms`. The extra start keeps one hit from weighing too much.
    int programs = 4;
  };

  std::map<std::string, Record> findings_;
};

}  // namespace gradiff
