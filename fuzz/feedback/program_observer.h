#pragma once

// The interface through which a domain reads signals from a program's text.

#include <cstdint>
#include <vector>

#include "program/check/checker.h"

namespace gradiff {

// An observer follows the type checker through one program. All domains share a single run of the
// checker, which calls `before` and `after` each time that a statement executes.
class ProgramObserver {
 public:
  virtual ~ProgramObserver() = default;

  virtual void before(const Statement& /*statement*/, const Checker& /*checker*/) {}
  virtual void after(const Statement& /*statement*/, const Checker& /*checker*/) {}
  // Returns the ids of the program's signals. It is called once, after the last statement.
  virtual std::vector<uint64_t> finish(const Checker& checker) = 0;
};

}  // namespace gradiff
