#include "triage/scripts/script_failures.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "oracles/envelope.h"
#include "oracles/outcome.h"
#include "support/error.h"
#include "support/text.h"

namespace gradiff {
namespace {

bool mentions_any(const Failure& failure, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return failure.message.find(phrase) != std::string::npos || failure.type == phrase;
  });
}

bool finds_matrix_singular(const Step& step) {
  return step.failure && step.failure->type.ends_with("LinAlgError");
}

bool has_only_finite_values(const TensorObservation& tensor) {
  for (size_t i = 0; tensor.array && i < tensor.array->size(); ++i) {
    if (!std::isfinite((*tensor.array)[i])) return false;
  }
  return true;
}

// Whether simulated rounding in float64 runs moves a result of this compiled call or backward by
// more than 10%, or makes a `linalg` op fail.
bool is_dominated_by_rounding(Trial& trial, const Step& step) {
  constexpr int kRuns = 33;
  constexpr double kLargestUsefulError = 0.1;
  bool linalg_op_fails = false;
  Float64Request request{0, kRuns, {}, [&](const std::string&, const std::string& op) {
                           linalg_op_fails =
                               linalg_op_fails || op.find("linalg") != std::string::npos;
                         }};
  std::map<std::string, Envelope> envelopes;
  for (const TensorObservation& tensor : step.tensors) {
    if (!tensor.array) continue;
    request.labels.push_back(tensor.label);
    envelopes.emplace(tensor.label, *tensor.array);
  }
  const auto fold = [&](const std::string& label, int /*run*/, std::span<const double> values) {
    envelopes.at(label).add_run(values);
  };
  if (request.labels.empty() || trial.run_in_float64(request, fold)) return false;
  return linalg_op_fails || std::ranges::any_of(step.tensors, [&](const TensorObservation& tensor) {
           return tensor.array && envelopes.at(tensor.label).runs() == kRuns &&
                  envelopes.at(tensor.label).assess(*tensor.array).figures.spread >
                      kLargestUsefulError;
         });
}

}  // namespace

std::optional<Judgement> judge_eager_run(const PyTorch& torch, const Observations& eager) {
  const std::optional<Failure>& failure = eager.failure();
  if (!failure) {
    if (eager.calls > 0 || eager.steps.size() > 1) return std::nullopt;
    return Judgement{Verdict::kNotCompiled, eager.why_uncompiled};
  }
  const std::string where = at_line(failure->line);
  if (torch.info().gpu.empty() &&
      mentions_any(*failure, {"NVIDIA driver", "CUDA enabled", "No CUDA GPUs", "CUDA driver"})) {
    throw EnvironmentError(
        fmt::format("the script needs a GPU{}, and PyTorch finds none here: {}\nRun it on a "
                    "machine with one, or move its tensors to the CPU. --device cpu and --backend "
                    "inductor_triton hide any GPU.",
                    where, describe(*failure)));
  }
  if (failure->kind == Failure::Kind::kHang) {
    return Judgement{
        Verdict::kInconclusive,
        fmt::format("the script hangs in eager: {}; if it is only slow, raise --timeout",
                    failure->message)};
  }
  if (failure->kind == Failure::Kind::kOutOfMemory) {
    return Judgement{Verdict::kInconclusive,
                     fmt::format("the script takes {} in eager; raise --memory", failure->message)};
  }
  if (failure->kind == Failure::Kind::kNoMemoryLeft) return out_of_memory(*failure);
  if (failure->kind == Failure::Kind::kUnsupported)
    return Judgement{Verdict::kSkipped, failure->message};
  // A verdict needs the compiled run if eager got as far as a compiled call. It also does if eager
  // crashed, because the crash may have been inside a call that works when compiled.
  if (eager.steps.size() > 1 || failure->kind == Failure::Kind::kCrash) return std::nullopt;
  return Judgement{Verdict::kInvalid,
                   fmt::format("the script fails in eager before any compiled call{}: {}", where,
                               describe(*failure))};
}

Judgement judge_early_end(const Observations& eager, bool fails_on_both, const Judgement& so_far) {
  const Failure& failure = eager.failure().value();
  return {
      Verdict::kInconclusive,
      fmt::format("the script fails {}{} ({}), so the rest of it was not checked. Until then, {}",
                  fails_on_both ? "on both sides" : "in eager, where torch.compile does nothing,",
                  at_line(failure.line), describe(failure), so_far.reason),
      {},
      so_far.figures};
}

std::optional<Failure> failed_own_check(const Script& script, const Observations& eager,
                                        const Observations& compiled) {
  if (!script.failed_comparisons().empty()) return script.failed_comparisons().front();
  const std::optional<Failure>& failure = compiled.failure();
  if (!failure || !failure->own_check) return std::nullopt;
  const bool eager_gets_no_further =
      eager.failure() && eager.steps.size() <= compiled.steps.size() &&
      (eager.steps.size() < compiled.steps.size() || eager.failure()->line == failure->line);
  return eager_gets_no_further ? std::nullopt : failure;
}

std::string describe_own_check(const Failure& failure) {
  // The message is joined into one line, because `assert_close` puts its numbers on the later
  // lines.
  Failure on_one_line = failure;
  on_one_line.message = replace_all(replace_all(failure.message, "\n\n", " "), "\n", "; ");
  return fmt::format("the script's own check{} fails only when compiled ({})",
                     at_line(failure.line), describe(on_one_line));
}

bool is_singular_by_rounding(Trial& trial, const Observations& eager,
                             const Observations& compiled) {
  for (size_t i = 0; i < std::min(eager.steps.size(), compiled.steps.size()); ++i) {
    const Step& in_eager = eager.steps[i];
    const Step& in_compiled = compiled.steps[i];
    if (finds_matrix_singular(in_compiled) && !in_eager.failure)
      return is_dominated_by_rounding(trial, in_eager);
    // Only eager reports a singular matrix. If the matrix were exactly singular and the compiled
    // code had merely lost the check, its results would hold infinities. So finite results mean
    // that rounding made the matrix invertible.
    if (finds_matrix_singular(in_eager) && !in_compiled.failure)
      return std::ranges::all_of(in_compiled.tensors, has_only_finite_values);
  }
  return false;
}

}  // namespace gradiff
