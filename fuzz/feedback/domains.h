#pragma once

// The list of feedback domains, and the functions that extract their signals.

#include <cstdint>
#include <span>
#include <vector>

#include "fuzz/feedback/signal.h"
#include "program/ir/program.h"

namespace gradiff {

std::span<const SignalDomain> all_domains();

// The signals for `use` that follow from a program's text. A program that fails the type checker
// has no signals.
Signals signals_of(const Program& program, Device device, SignalUse use);

// The signals that came back with a run of a program's compiled side.
Signals signals_of(const Observations& compiled);

// Campaign folders and progress reports hold compiler lines as plain numbers. These two functions
// convert such numbers to signals, and pick them out of a list of signals again.
Signals signals_of_lines(const std::vector<uint32_t>& lines);
std::vector<uint32_t> lines_among(const Signals& signals);

// The sum of the rewards that the signals' domains give for a new signal.
double reward_for(const Signals& new_signals);

}  // namespace gradiff
