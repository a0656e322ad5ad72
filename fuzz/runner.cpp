#include "fuzz/runner.h"

#include <algorithm>
#include <array>
#include <memory>
#include <nlohmann/json.hpp>
#include <regex>
#include <span>
#include <utility>
#include <vector>

#include "generators/input_sets.h"
#include "oracles/failure_symptom.h"
#include "program/check/checker.h"
#include "program/language/compilation.h"
#include "program/python/lifter.h"
#include "program/target/block_sizes.h"
#include "runtime/engine_pool.h"
#include "support/clock.h"
#include "support/containers.h"
#include "triage/confirm/judge.h"

namespace gradiff {
namespace {

constexpr int kInputSets = 12;
// A program stops after this many sets of inputs if its eager and compiled results are not
// bit-equal. Judging such results takes float64 runs, which cost ten times as much as the run
// itself.
constexpr int kInputSetsIfRounding = 8;
constexpr int kInterpretedInputSets = 4;
// A program with large tensors gets fewer sets of inputs, so that their tensors have at most this
// many elements in all.
constexpr int64_t kElementsInAllSets = 1 << 20;
constexpr size_t kProgramsRemembered = 3;

// Whether an op refused its arguments. Other exceptions mean that the program itself is malformed,
// as when it misstates the type of an opaque op's result.
bool is_rejection(const Failure& failure) {
  return failure.kind == Failure::Kind::kException &&
         contains(std::array{"RuntimeError", "IndexError", "ValueError", "NotImplementedError",
                             "ZeroDivisionError"},
                  failure.type);
}

// Returns the error's message without what varies between programs. One missing check of dtypes
// gives a message for each pair of them, and a symptom keeps the names of the narrow integers.
std::string without_dtypes(Failure failure) {
  static const std::regex narrow_integer(R"(\b(Byte|Char|Short|Int)\b|CPU\w+Type)");
  failure.message = std::regex_replace(failure.message, narrow_integer, "Long");
  return symptom_of(failure).detail;
}

// Returns the program itself, followed by copies of it with other input values. The copies can
// reuse the program's compiled code.
std::vector<Program> input_sets_for(const Program& program, const Target& target, Rng& rng) {
  // The native engines would compile the program again for each set of inputs, so their time is
  // better spent on a new program.
  if (!uses_torch(target)) return {program};
  // Frozen or exported weights are part of the compiled code, so new ones would need another
  // compile.
  if (compilation_of(program).freezes_weights || target.exports()) return {program};
  const int64_t affordable =
      std::max<int64_t>(1, kElementsInAllSets / (1 + check(program).element_total()));
  const int usual = target.is_interpreted() ? kInterpretedInputSets : kInputSets;
  std::vector<Program> sets = input_sets(
      program, static_cast<int>(std::min<int64_t>(usual, affordable)), target.device, rng);
  if (!target.is_interpreted()) return sets;
  for (Program& set : std::span(sets).subspan(1)) set_block_sizes(set, rng.between(1, 999));
  return sets;
}

}  // namespace

Runner::Runner(Engine& engine, Statistics& statistics, Path record)
    : engine_(engine), statistics_(statistics), record_(std::move(record)) {}

RunResult Runner::run(const Program& program, const Target& target, Rng& rng) {
  engine_.discard_compiled_code();
  RunResult result;
  int index = 0;
  for (Program& set : input_sets_for(program, target, rng)) {
    if (!run_input_set(std::move(set), index++, target, result)) break;
  }
  recent_.push_back(program);
  if (recent_.size() > kProgramsRemembered) recent_.pop_front();
  return result;
}

RunResult Runner::run_rejected(const Program& program, const Target& target) {
  engine_.discard_compiled_code();
  RunResult result;
  const std::unique_ptr<Trial> trial = engine_.prepare(program, target);
  const Observations eager = trial->run(Side::kEager);
  if (!eager.failure()) return result;
  const std::string error = without_dtypes(*eager.failure());
  // The error decides which finding this would be, so one that was missing before is not tried
  // again.
  if (missing_errors_.contains(error)) return result;
  if (compile_if_rejected(program, *trial, eager, result)) statistics_.add_rejected_program();
  if (result.diverged) missing_errors_.insert(error);
  return result;
}

bool Runner::compile_if_rejected(const Program& program, Trial& trial, const Observations& eager,
                                 RunResult& result) {
  if (!eager.failure() || !is_rejection(*eager.failure())) return false;
  const Observations compiled = trial.run(Side::kCompiled);
  append(result.lines, compiled.lines);
  Judgement judgement = judge(trial, eager, compiled);
  // Where both runs raise the error, the state that it leaves behind says nothing about the op.
  // Programs with a `try` test that.
  if (judgement.diverges() && judgement.divergence->kind != DivergenceKind::kState)
    result.diverged = {program, std::move(judgement), recent_};
  return true;
}

bool Runner::run_input_set(Program program, int index, const Target& target, RunResult& result) {
  const bool is_first = index == 0;
  const std::unique_ptr<Trial> trial = engine_.prepare(program, target);
  const Observations eager = trial->run(Side::kEager);
  statistics_.add_eager_run(eager, is_first);
  if (const std::optional<Failure>& failure = eager.failure()) {
    if (failure->kind == Failure::Kind::kUnsupported) result.skip_reason = failure->message;
    if (is_first && !uses_native(target)) compile_if_rejected(program, *trial, eager, result);
    return false;
  }
  result.is_valid = true;

  const Observations compiled = trial->run(Side::kCompiled);
  append(result.lines, compiled.lines);
  record(program, target, is_first);
  statistics_.add_compiled_run(program, compiled, is_first);

  const Stopwatch judging;
  Judgement judgement = judge(*trial, eager, compiled);
  statistics_.add_verdict(judgement, target, judging.seconds());
  if (judgement.verdict == Verdict::kSkipped) result.skip_reason = judgement.reason;
  if (judgement.diverges()) {
    // If the compiled run fails only on a later set of inputs, the cause is state that earlier sets
    // left behind, so the failure is not reported. In Triton's interpreter it is reported, because
    // there the later sets also change the kernels' block sizes.
    if (is_first || !compiled.failure() || target.is_interpreted())
      result.diverged = {std::move(program), std::move(judgement), recent_};
    return false;
  }
  if (!judgement.agrees() && judgement.verdict != Verdict::kInconclusive) return false;
  // Stop if these inputs made PyTorch compile again. Extra inputs are worth running only while they
  // reuse the code that was compiled for the first inputs.
  if (!is_first && compiled.graphs_built > 0) return false;
  return index + 1 < kInputSetsIfRounding || judgement.verdict == Verdict::kAgree;
}

void Runner::record(const Program& program, const Target& target, bool is_first_set) const {
  if (record_.empty()) return;
  const Lifted lifted = lift(program, target);
  nlohmann::json line{{"definitions", nullptr}, {"run", lifted.run}};
  if (is_first_set) line["definitions"] = lifted.definitions;
  append_to_file(record_, line.dump() + "\n");
}

}  // namespace gradiff
