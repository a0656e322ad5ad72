#pragma once

// Lists the domains, which are the kinds of feedback signal (see signal.h), and extracts their
// signals from programs and runs.

#include <cstdint>
#include <span>
#include <vector>

#include "fuzz/feedback/signal.h"
#include "program/ir/program.h"
#include "runtime/observations.h"

namespace gradiff {

std::span<const SignalDomain> all_domains();

// Returns the feedback signals that can be read from a program without running it, for the domains
// that serve `use` (coverage or ranking). A program that fails the type checker has none.
Signals signals_of(const Program& program, Device device, SignalUse use);

// `signals_of_lines` turns lines of PyTorch's compiler into feedback signals, and `lines_among`
// returns the ids of the lines among some signals.
Signals signals_of_lines(const std::vector<SourceLine>& lines);
std::vector<uint32_t> lines_among(const Signals& signals);

// Adds up the `reward` of each new signal's domain. The scheduler gives more time to the backends
// and ways of making programs that earn more reward.
double reward_for(const Signals& new_signals);

}  // namespace gradiff
