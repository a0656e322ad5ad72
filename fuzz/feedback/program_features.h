#pragma once

// Observers for the coverage domains that describe what a program exercises. They ignore tensor ops
// outside compiled functions, because the compiler never sees those ops.

#include <memory>

#include "fuzz/feedback/program_observer.h"

namespace gradiff {

// Gives a signal for each op together with the dtype of its result.
std::unique_ptr<ProgramObserver> observe_op_dtypes();

// Gives a signal for each parameter of an op or construct that is not left at its default.
std::unique_ptr<ProgramObserver> observe_options();

// Gives a signal for each construct or group of ops together with the autocast and grad mode that
// it runs under.
std::unique_ptr<ProgramObserver> observe_contexts();

// Gives a signal for each group of ops that a gradient flows through, together with the autocast of
// its forward pass and the context of its backward pass.
std::unique_ptr<ProgramObserver> observe_backward_contexts();

}  // namespace gradiff
