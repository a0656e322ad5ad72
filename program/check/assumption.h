#pragma once

#include <map>
#include <vector>

#include "program/check/checker.h"

// A compiled function's backward is traced ahead of time, under an assumption about the autocast
// that will be active when backward runs. These tell what is true, and state it.
namespace gradiff {

struct BackwardTruth {
  // Each distinct autocast under which the function is differentiated.
  std::vector<Autocast> contexts;
  // Whether `same_as_forward` is certain to mean the same.
  bool matches_forward = true;
};

// For each outermost compiled function that a gradient flows through.
std::map<Name, BackwardTruth> backward_truths(const Checker& finished);

// What a compiled function states, or nothing for `same_as_forward`.
std::optional<Autocast> assumed_context(const Function& compiled);

// `off` or `[dtype]`.
Value assumption_for(Autocast context);

// Each function that is differentiated under one autocast now assumes that one.
Program with_true_assumptions(Program program, Device device);

// Every backward now runs with autocast off, and every function assumes so. This is the only way
// to a true assumption for a function that is differentiated under several.
Program with_backward_outside_autocast(Program program);

}  // namespace gradiff
