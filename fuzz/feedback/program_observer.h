#pragma once

// The interface for reading feedback signals (see signal.h) from a program without running it.

#include <cstdint>
#include <vector>

#include "program/check/checker.h"

namespace gradiff {

// An observer watches the type checker step through one program, and collects one kind of feedback
// signal. All observers share one pass of the checker, which calls `before` and `after` around each
// statement that it executes.
class ProgramObserver {
 public:
  virtual ~ProgramObserver() = default;

  virtual void before(const Statement& /*statement*/, const Checker& /*checker*/) {}
  virtual void after(const Statement& /*statement*/, const Checker& /*checker*/) {}
  // Returns the ids of the feedback signals that the observer has collected from the program. It is
  // called once, after the last statement.
  virtual std::vector<uint64_t> finish(const Checker& checker) = 0;
};

}  // namespace gradiff
