#include "triage/confirm/first_backend.h"

#include <optional>

#include "program/target/backend.h"
#include "runtime/torch/pytorch.h"

namespace gradiff {

std::string first_backend(const std::string& backend, DivergenceKind kind, PyTorch* torch,
                          const JudgeOnBackend& judge_on) {
  for (const Backend* each : simpler_backends(backend_named(backend))) {
    std::string simpler(each->name);
    // The search stops before an Inductor backend that cannot compile here. Inductor needs a C++
    // compiler, which the user's machine may lack.
    if (each->is_inductor && (torch == nullptr || !torch->warm(simpler).empty())) break;
    const Judgement judgement = judge_on(simpler);
    if (judgement.diverges() && judgement.divergence->kind == kind) return simpler;
  }
  return backend;
}

std::string first_backend(const std::string& backend, const Divergence& seen, PyTorch* torch,
                          const JudgeOnBackend& judge_on) {
  return first_backend(backend, seen.kind, torch, [&](const std::string& simpler) {
    Judgement judgement = judge_on(simpler);
    const std::optional<Divergence>& shown = judgement.divergence;
    const bool is_same = shown && shown->symptom == seen.symptom && shown->label == seen.label &&
                         shown->line == seen.line;
    return is_same || !backend_named(backend).is_interpreted() ? judgement : Judgement{};
  });
}

}  // namespace gradiff
