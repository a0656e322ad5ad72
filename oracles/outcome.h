#pragma once

#include <optional>
#include <string>

#include "oracles/judgement.h"
#include "runtime/observations.h"

namespace gradiff {

// A judgement if exactly one side of a step fails, unless by the script's own choice at its end,
// or if one side raises an exception where the other does not get that far.
std::optional<Judgement> compare_outcomes(const Step& eager, const Step& compiled, bool is_last,
                                          const Sides& sides);

// For a failure of the kind kNoMemoryLeft, which shows nothing about the compiler.
Judgement out_of_memory(const Failure& failure);

// The failure without names, numbers and addresses: the same for each instance of one bug.
std::string normalized_title(const Failure& failure);

// " at line 12", or nothing for line 0.
std::string at_line(int line);

}  // namespace gradiff
