#pragma once

#include "oracles/comparison.h"
#include "runtime/engine.h"

namespace gradiff {

// Makes the shadow runs that the oracles ask for, and a second eager run where the verdict
// rests on it.
Judgement judge(Trial& trial, const Observations& eager, const Observations& compiled);

// The same, for a caller that goes on to use the comparison.
Judgement judge(Trial& trial, Comparison& comparison);

// Runs both sides first, compiling anew.
Judgement judge(Engine& engine, const Program& program, const Target& target);

}  // namespace gradiff
