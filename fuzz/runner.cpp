#include "fuzz/runner.h"

#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>
#include <vector>

#include "fuzz/feedback/domains.h"
#include "generators/input_sets.h"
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
constexpr size_t kProgramsRemembered = 3;

// Returns the program itself, followed by copies of it with other input values. The copies can
// reuse the program's compiled code.
std::vector<Program> input_sets_for(const Program& program, const Target& target, Rng& rng) {
  // The native engines would compile the program again for each set of inputs, so their time is
  // better spent on a new program.
  if (!uses_torch(target)) return {program};
  if (!target.is_interpreted()) return input_sets(program, kInputSets, target.device, rng);
  std::vector<Program> sets = input_sets(program, kInterpretedInputSets, target.device, rng);
  for (Program& set : std::span(sets).subspan(1)) set_block_sizes(set, rng.between(1, 999));
  return sets;
}

}  // namespace

Runner::Runner(Engine& engine, Statistics& statistics, Path record)
    : engine_(engine), statistics_(statistics), record_(std::move(record)) {}

RunResult Runner::run(const Program& program, const Route& route, Rng& rng) {
  engine_.discard_compiled_code();
  RunResult result;
  int index = 0;
  for (Program& set : input_sets_for(program, route.runs_on, rng)) {
    if (!run_input_set(std::move(set), index++, route, result)) break;
  }
  recent_.push_back(program);
  if (recent_.size() > kProgramsRemembered) recent_.pop_front();
  return result;
}

bool Runner::run_input_set(Program program, int index, const Route& route, RunResult& result) {
  const Target& target = route.runs_on;
  const bool is_first = index == 0;
  const std::unique_ptr<Trial> trial = engine_.prepare(program, target);
  const Observations eager = trial->run(Side::kEager);
  statistics_.add_eager_run(eager, is_first);
  if (const std::optional<Failure>& failure = eager.failure()) {
    if (failure->kind == Failure::Kind::kUnsupported) result.skip_reason = failure->message;
    return false;
  }
  result.is_valid = true;

  const Observations compiled = trial->run(Side::kCompiled);
  append(result.signals, signals_of(compiled));
  record(program, target, is_first);
  statistics_.add_compiled_run(program, compiled, is_first);

  const Stopwatch judging;
  Judgement judgement = judge(*trial, eager, compiled);
  statistics_.add_verdict(judgement, route, judging.seconds());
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
