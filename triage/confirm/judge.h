#pragma once

// The oracle runs nothing itself, so these functions make the runs that it needs for a verdict.

#include "oracles/comparison.h"
#include "runtime/engine.h"

namespace gradiff {

// Makes the float64 runs that the oracle asks for, and a second eager run if the verdict depends on
// eager being repeatable.
Judgement judge(Trial& trial, const Observations& eager, const Observations& compiled);

// Makes the runs that `comparison` asks for, and returns its judgement. The caller keeps
// `comparison`, and so can reuse its rounding envelopes to judge other compiled runs.
Judgement judge(Trial& trial, Comparison& comparison);

// Runs the program in eager, compiles and runs it anew, and judges the two runs.
Judgement judge(Engine& engine, const Program& program, const Target& target);

// Whether `judgement` is a divergence with the kind and symptom of `original`. If `original` is a
// wrong NaN or infinity, any symptom of that kind matches, because the same bug can also give a
// wrong finite number, which is better evidence.
bool is_same_failure(const Divergence& original, const Judgement& judgement);

}  // namespace gradiff
