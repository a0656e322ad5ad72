#include "runtime/torch/engine.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "program/check/checker.h"
#include "program/constructs/values/opaque.h"
#include "program/python/lifter.h"
#include "program/target/block_sizes.h"
#include "runtime/torch/replies.h"
#include "runtime/torch/requests.h"

namespace gradiff {
namespace {

// A compiled run, or a batch of float64 runs, may take this many times the eager run's timeout.
constexpr double kSlowFactor = 3;
// While a campaign searches with `inductor_triton`, a compiled run or a batch of float64 runs gets
// only this fraction of the eager run's timeout. A timeout in Triton's interpreter is never
// reported as a finding, so waiting longer would waste time.
constexpr double kInterpretedSearchFactor = 0.5;
// A worker is replaced after this many programs, because Dynamo and Inductor leak memory and disk
// space.
constexpr int kProgramsPerWorker = 250;
// A program with large tensors makes its float64 runs a few at a time, so that their tensors have
// at most this many elements together.
constexpr int64_t kFloat64ElementsAtOnce = 1 << 23;

}  // namespace

class TorchEngine::ProgramTrial final : public Trial {
 public:
  ProgramTrial(TorchEngine& engine, const Program& program, const Target& target)
      : engine_(engine),
        slow_factor_(engine.tracing_ && target.is_interpreted() ? kInterpretedSearchFactor
                                                                : kSlowFactor) {
    const Checker checked = check(program);
    observed_ = observed_tensors(checked, program);
    runs_at_once_ = std::max<int64_t>(1, kFloat64ElementsAtOnce / (1 + checked.element_total()));
    has_unchecked_custom_ops_ = !custom_ops_in(program).empty();
    if (target.exports() && !checked.facts().objects.empty()) {
      const std::string reason = "torch.export does not repeat changes to Python objects";
      settled_ = {.steps = {{"the program", 0, Failure{Failure::Kind::kUnsupported, "", reason}}}};
    }
    Target in_worker = target;
    in_worker.runs_in_worker = true;
    Lifted lifted = lift(program, in_worker);
    request_ = {{"op", "program"},
                {"definitions", std::move(lifted.definitions)},
                {"run", std::move(lifted.run)},
                {"random", uses(program, Trait::kRandom)},
                {"tracing", nullptr},
                {"quick_build", target.quick_build},
                {"skipped_parts", target.skipped_parts ? Json(*target.skipped_parts) : Json()},
                {"may_decline", target.is_third_party()},
                {"compares_aliases", !target.exports()},
                {"gradients", Json::array()}};
    if (engine.tracing_) request_["tracing"] = {{"focus_files", engine.tracing_->focus_files}};
    request_.update(backend_fields(target, block_sizes_of(program, target)));
    for (const Observed& each : observed_) {
      if (each.is_gradient) request_["gradients"].push_back(each.label);
    }
  }

  Observations run(Side side) override {
    if (std::exchange(has_unchecked_custom_ops_, false)) check_custom_ops();
    if (settled_) return *settled_;
    request_["side"] = name_of(side);
    Worker& worker = engine_.worker_for(request_);
    Json done;
    Observations observed = observe(worker, request_, timeout(side == Side::kCompiled), done);
    // The worker reports "tainted" if the program left PyTorch's global state changed or the GPU
    // unusable. The worker is then replaced, so that later programs are not affected.
    if (done.value("tainted", false)) engine_.restart();
    for (Step& step : observed.steps) {
      // The failure's line number is cleared, because it refers to the generated Python and not to
      // the program that the user sees.
      if (step.failure) step.failure->line = 0;
      for (TensorObservation& tensor : step.tensors) {
        const Observed& source = *std::ranges::find(observed_, tensor.label, &Observed::label);
        tensor.role = source.is_gradient ? Role::kGradient : Role::kValue;
        tensor.line = source.line;
      }
    }
    // If the eager run finds that the program states a wrong type for an opaque op's result, the
    // program is invalid. The compiled run does not check those types, so it repeats that failure.
    if (observed.failure() && observed.failure()->type == "StatedTypeError") settled_ = observed;
    return observed;
  }

  std::optional<Failure> run_in_float64(const Float64Request& runs,
                                        const Float64Sink& sink) override {
    for (Float64Request part = runs; part.first_run < runs.end_run; part.first_run = part.end_run) {
      part.end_run =
          static_cast<int>(std::min<int64_t>(runs.end_run, part.first_run + runs_at_once_));
      Worker& worker = engine_.worker_for(request_);
      if (auto failure = collect_float64_runs(worker, request_, part, timeout(true), sink)) {
        engine_.restart();
        return failure;
      }
    }
    return std::nullopt;
  }

 private:
  void check_custom_ops() {
    request_["side"] = "custom_op_checks";
    Worker& worker = engine_.worker_for(request_);
    Json done;
    const auto ignore = [](const Json&, std::string&) {};
    if (const auto failure = worker.exchange(request_, timeout(false), ignore, done)) {
      const std::string reason = "checking its custom ops did not finish: " + describe(*failure);
      settled_ = {.steps = {{"the program", 0, Failure{Failure::Kind::kUnsupported, "", reason}}}};
      return;
    }
    if (done.value("tainted", false)) engine_.restart();
    if (auto fault = read_custom_op_fault(done))
      settled_ = {.steps = {{"the program"}}, .custom_op_fault = std::move(fault)};
  }

  double timeout(bool slow) const {
    return engine_.torch_.options().timeout_seconds * (slow ? slow_factor_ : 1);
  }

  TorchEngine& engine_;
  std::vector<Observed> observed_;
  int64_t runs_at_once_ = 1;
  double slow_factor_;
  Json request_;
  bool has_unchecked_custom_ops_ = false;
  // If this is set, every further run returns it without running the program.
  std::optional<Observations> settled_;
};

std::unique_ptr<Trial> TorchEngine::prepare(const Program& program, const Target& target) {
  return std::make_unique<ProgramTrial>(*this, program, target);
}

void TorchEngine::discard_compiled_code() {
  must_discard_ = true;
  if (++programs_in_worker_ > kProgramsPerWorker) restart();
}

Worker& TorchEngine::worker_for(Json& request) {
  if (!worker_ || !worker_->is_usable()) {
    worker_.reset();
    worker_ = std::make_unique<Worker>(torch_);
    programs_in_worker_ = 0;
  }
  request["forget"] = std::exchange(must_discard_, false);
  return *worker_;
}

}  // namespace gradiff
