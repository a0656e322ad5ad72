#pragma once

// Looks for the module in which Dynamo's graph already differs from the Python code. No backend is
// involved, so the search compiles modules one by one with Dynamo alone, on eager's values.

#include <optional>

#include "triage/calls/run_pair.h"

namespace gradiff {

struct WrongFrame {
  CapturedCall call;
  Judgement judgement;
  // The first op of its graph that computes something which eager does not, if there is one.
  std::optional<int> op = {};
};

// Returns the innermost module below `call` that diverges. If `is_thorough` is false, a module is
// judged only if none of its own modules differs, since judging a large module is slow.
std::optional<WrongFrame> find_wrong_module(Replayer& replayer, SubjectId call, bool is_thorough,
                                            const OnProgress& progress);

}  // namespace gradiff
