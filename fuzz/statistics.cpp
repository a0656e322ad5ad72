#include "fuzz/statistics.h"

#include <optional>

namespace gradiff {

void Statistics::add_eager_run(const Observations& eager, bool is_first_set) {
  counts_.programs += is_first_set ? 1 : 0;
  counts_.torch_seconds += eager.seconds;
  if (const std::optional<Failure>& failure = eager.failure()) {
    counts_.skipped += failure->kind == Failure::Kind::kUnsupported ? 1 : 0;
    counts_.inconclusive += failure->kind == Failure::Kind::kNoMemoryLeft ? 1 : 0;
  } else {
    counts_.valid += is_first_set ? 1 : 0;
  }
}

void Statistics::add_compiled_run(const Program& program, const Observations& compiled,
                                  bool is_first_set) {
  counts_.torch_seconds += compiled.seconds;
  ++counts_.comparisons;
  if (!is_first_set) return;
  if (const auto& failure = compiled.failure(); failure && !failure->declined_op.empty())
    ++counts_.declined[failure->declined_op];
  ++counts_.compiles;
  counts_.compiled_ops += op_count({.functions = program.functions});
}

void Statistics::add_verdict(const Judgement& judgement, const Target& target, double seconds) {
  counts_.judging_seconds += seconds;
  if (judgement.agrees() || judgement.diverges()) ++counts_.conclusive[target.backend];
  counts_.inconclusive += judgement.verdict == Verdict::kInconclusive ? 1 : 0;
  counts_.not_compiled += judgement.verdict == Verdict::kNotCompiled ? 1 : 0;
  counts_.skipped += judgement.verdict == Verdict::kSkipped ? 1 : 0;
}

}  // namespace gradiff
