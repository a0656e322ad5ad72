#pragma once

// Each of PyTorch's backends adds one compiler stage to a simpler backend. The simplest backend
// that shows a divergence, its "first backend", therefore tells which stage is to blame.

#include <functional>
#include <string>

#include "oracles/judgement.h"

namespace gradiff {

class PyTorch;

using JudgeOnBackend = std::function<Judgement(const std::string& backend)>;

// Returns the simplest backend that shows a divergence of this `kind`, or `backend` itself if no
// simpler one does. Inductor's C++ backend is tried only if `torch` is not null and has a working
// C++ compiler.
std::string first_backend(const std::string& backend, DivergenceKind kind, PyTorch* torch,
                          const JudgeOnBackend& judge_on);

// Returns the simplest backend that shows the divergence `seen`, which was found on `backend`. If
// `backend` uses Triton's interpreter, a simpler backend must show an equal symptom in the same
// tensor, because only that proves that the interpreter did not cause the divergence.
std::string first_backend(const std::string& backend, const Divergence& seen, PyTorch* torch,
                          const JudgeOnBackend& judge_on);

}  // namespace gradiff
