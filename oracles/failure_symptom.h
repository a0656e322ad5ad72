#pragma once

// Turns an exception, a crash or a hang into a symptom.

#include "oracles/symptom.h"
#include "runtime/observations.h"

namespace gradiff {

// An exception's message loses its numbers, paths, dtypes and bracketed text, so that every case of
// one bug gets an equal symptom.
Symptom symptom_of(const Failure& failure);

}  // namespace gradiff
