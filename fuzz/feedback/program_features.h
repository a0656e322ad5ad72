#pragma once

// Coverage signals that are read from a program's text, such as which op is used with which dtype.
// Tensor ops outside compiled functions give no signals, because the compiler never sees them.

#include <memory>

#include "fuzz/feedback/program_observer.h"

namespace gradiff {

// Gives a coverage signal for each pair of an op and its result's dtype, such as `sin` and bf16.
std::unique_ptr<ProgramObserver> observe_op_dtypes();

// Gives a coverage signal for each parameter of an op or construct that is not left at its default.
std::unique_ptr<ProgramObserver> observe_options();

// Gives a coverage signal for each construct or family of ops, combined with the autocast state and
// grad mode that it runs under.
std::unique_ptr<ProgramObserver> observe_contexts();

// Gives a coverage signal for each family of ops that a gradient flows through, combined with the
// autocast state of its forward pass and the autocast state and grad mode of its backward pass.
std::unique_ptr<ProgramObserver> observe_backward_contexts();

}  // namespace gradiff
