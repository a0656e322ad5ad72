#pragma once

// Emits the graphs that Inductor's rewrites look for, with one thing changed. Most bugs of a
// rewrite are a condition that it forgot to check, so that it also fires on such a near miss.

#include "program/build/builder.h"

namespace gradiff {

// The one way in which the emitted ops differ from the pattern.
enum class Variation : uint8_t {
  kNone,
  // One of the pattern's constants, such as a dim or a factor, is drawn anew.
  kConstant,
  // One operand has another dtype.
  kDType,
  // One input is not contiguous.
  kLayout,
  // An op outside the pattern also uses one of its intermediates.
  kSecondUser,
  // A tensor stands where the pattern has a number, or a broadcast tensor where it has a whole one.
  kBroadcast,
};

// Emits the pattern, and turns on the optional pass that holds it. Throws RuleError or ProgramError
// if the arguments that were drawn do not fit, which is common, so call it several times.
void add_pattern(Builder& b, const Pattern& pattern, Variation variation);

// Emits a random one of the profile's patterns with a random variation.
void add_near_miss(Builder& b);

// Returns how often to draw each of the installed patterns. The weight is 0 for a pattern with an
// op that gradiff lacks.
std::vector<double> pattern_weights(const InstalledCompiler& installed);

}  // namespace gradiff
