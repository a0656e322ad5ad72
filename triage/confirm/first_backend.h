#pragma once

// Each of PyTorch's backends adds one compiler stage to a simpler backend. The simplest backend
// that shows a divergence, its "first backend", therefore tells which stage is to blame.

#include <functional>
#include <string>

#include "oracles/judgement.h"

namespace gradiff {

class PyTorch;

using JudgeOnBackend = std::function<Judgement(const std::string& backend)>;

// Returns the simplest backend below `backend` that shows a divergence of this kind, or else
// `backend`. Inductor's C++ code is tried only if `torch` is not null and can compile that code.
std::string first_backend(const std::string& backend, DivergenceKind kind, PyTorch* torch,
                          const JudgeOnBackend& judge_on);

// Finds the first backend of a divergence that was seen on `backend`. If `backend` uses Triton's
// interpreter, a simpler backend counts only if it shows an equal symptom in the same tensor,
// because such a result clears the interpreter of blame.
std::string first_backend(const std::string& backend, const Divergence& seen, PyTorch* torch,
                          const JudgeOnBackend& judge_on);

}  // namespace gradiff
