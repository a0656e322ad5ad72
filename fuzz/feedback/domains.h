#pragma once

// Lists the domains, which are the kinds of feedback signal (see signal.h), and extracts their
// signals from programs and runs.

#include <cstdint>
#include <span>
#include <vector>

#include "fuzz/feedback/signal.h"
#include "program/ir/program.h"

namespace gradiff {

std::span<const SignalDomain> all_domains();

// Returns the feedback signals that can be read from a program without running it, for the domains
// that serve `use` (coverage or ranking). A program that fails the type checker has none.
Signals signals_of(const Program& program, Device device, SignalUse use);

// Returns the feedback signals that a compiled run reported, such as the lines of PyTorch's
// compiler that it reached.
Signals signals_of(const Observations& compiled);

// Campaign folders and progress reports identify a line of PyTorch's compiler by a plain number.
// `signals_of_lines` turns such numbers into feedback signals, and `lines_among` does the reverse.
Signals signals_of_lines(const std::vector<uint32_t>& lines);
std::vector<uint32_t> lines_among(const Signals& signals);

// Adds up the `reward` of each new signal's domain. The scheduler gives more time to the backends
// and ways of making programs that earn more reward.
double reward_for(const Signals& new_signals);

}  // namespace gradiff
