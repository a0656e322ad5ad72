#pragma once

#include "oracles/judgement.h"
#include "runtime/engine.h"

namespace gradiff {

// Makes the shadow runs that the oracles ask for, and a second eager run before calling anything a
// divergence.
Judgement judge(Trial& trial, const Observations& eager, const Observations& compiled);

// Runs both sides first, compiling anew.
Judgement judge(Engine& engine, const Program& program, const Target& target);

}  // namespace gradiff
