#pragma once

// Most compiler bugs need two things to occur together, such as an op and a strided operand. This
// file lists such pairs in a program, so that the search can prefer programs with rare pairs.

#include <memory>

#include "fuzz/feedback/program_observer.h"

namespace gradiff {

// Returns an observer that gives a feedback signal for each pair of a compiled op and one fact
// about it: an option that it sets, a property of an operand, or the op that produced an operand.
std::unique_ptr<ProgramObserver> observe_op_interactions();

// Returns an observer that gives a feedback signal for each pair of constructs or side effects in a
// program, such as an `autocast` scope together with an in-place write to an argument.
std::unique_ptr<ProgramObserver> observe_construct_pairs();

}  // namespace gradiff
