#pragma once

// A condition is something unusual about a program's inputs, such as a dtype or a NaN. The reducer
// removes every such thing that it can, so those left in a reduced program are what the bug needs.

#include <string>
#include <vector>

#include "program/ir/program.h"

namespace gradiff {

struct Condition {
  // The name under `uses` in a catalogue entry, such as "bf16" or "nonfinite_inputs".
  std::string name;
  // The words for a title, such as "in bfloat16".
  std::string phrase;
  // True if ordinary programs rarely meet the condition.
  bool is_corner_case = false;
};

// `program` must pass `check`.
std::vector<Condition> conditions_of(const Program& program);

}  // namespace gradiff
