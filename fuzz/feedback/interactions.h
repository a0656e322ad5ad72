#pragma once

// Most compiler bugs need two things to occur together, such as an op and a strided operand. These
// observers give one signal for each such pair in a program, without duplicates.

#include <memory>

#include "fuzz/feedback/program_observer.h"

namespace gradiff {

// Pairs each compiled op with its options, with the properties of its operands, and with the ops
// that produced its operands.
std::unique_ptr<ProgramObserver> observe_op_interactions();

// Pairs every two of a program's scopes, wrappers, settings, actions, writes and kinds of call.
std::unique_ptr<ProgramObserver> observe_construct_pairs();

}  // namespace gradiff
