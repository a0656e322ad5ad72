#include "runtime/torch/script.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/torch/requests.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/machine.h"

namespace gradiff {
namespace {

// Compiling a whole model, and float64 runs, may take this many times the timeout.
constexpr double kSlowScriptFactor = 10;
constexpr size_t kMostSourceBytes = 16U << 20U;

// Several shadow runs share one pass over the script if their twins fit in memory.
int runs_per_pass(const PyTorch& torch, uint64_t eager_bytes) {
  uint64_t budget = std::min(uint64_t{3} << 30U, torch.options().memory_bytes / 2);
  if (const auto on_gpu = torch.device() == Device::kCuda ? free_gpu_memory() : std::nullopt)
    budget = std::min(budget, *on_gpu / 2);
  // A twin is up to four times its tensor, and noise needs a few temporaries.
  constexpr uint64_t kBytesPerEagerByte = 6;
  return static_cast<int>(
      std::clamp<uint64_t>(budget / (kBytesPerEagerByte * eager_bytes + 1), 1, 32));
}

}  // namespace

class Script::ScriptTrial final : public Trial {
 public:
  ScriptTrial(Script& script, Target target) : script_(script), target_(std::move(target)) {}

  Observations run(Side side) override {
    const bool compiled = side == Side::kCompiled;
    const std::string name = compiled && !target_.backend.empty() ? target_.backend : name_of(side);
    Worker worker(script_.torch_);
    Json done;
    Observations observed = observe(worker, script_.request(target_, side), timeout(compiled), done,
                                    script_.progress(name + " run"));
    if (compiled)
      script_.failed_comparisons_ = done.value("failed_comparisons", std::vector<int>{});
    return observed;
  }

  std::optional<Failure> shadow(const ShadowRequest& all, const ShadowSink& sink) override {
    const int stride = runs_per_pass(script_.torch_, script_.facts_.memory_bytes);
    for (int first = all.first_run; first < all.end_run; first += stride) {
      const ShadowRequest runs{first, std::min(first + stride, all.end_run), all.labels};
      Worker worker(script_.torch_);
      const auto on_step =
          script_.progress(fmt::format("float64 run {} of {}", runs.end_run, all.end_run));
      const Json request = script_.request(target_, Side::kEager);
      if (auto failure = collect_shadow(worker, request, runs, timeout(true), sink, on_step))
        return failure;
    }
    return std::nullopt;
  }

 private:
  double timeout(bool slow) const {
    return script_.torch_.options().timeout_seconds * (slow ? kSlowScriptFactor : 1);
  }

  Script& script_;
  Target target_;
};

void require_script(const Path& path) { read_file(path, kMostSourceBytes); }

Script::Script(PyTorch& torch, Path path, std::vector<std::string> arguments)
    : torch_(torch), path_(std::move(path)), arguments_(std::move(arguments)) {}

Observations Script::record() {
  Json first = request({.backend = ""}, Side::kEager);
  first["saves"] = true;
  const auto report = progress("eager run");
  const auto on_step = [&](const Json& step) {
    facts_.backward_contexts = step.at("backward_autocast");
    facts_.draws = facts_.draws || step.value("draws", false);
    report(step);
  };
  Worker worker(torch_);
  Json done;
  Observations observed = observe(worker, first, torch_.options().timeout_seconds, done, on_step);
  if (done.contains("syntax_error")) {
    throw InputError(fmt::format("{}:{}", path_.string(), done.value("syntax_error", "")));
  }
  for (const Json& backend : done.value("backends", Json::array())) {
    append_unique(facts_.backends, backend.get<std::string>());
  }
  facts_.uses_gpu = done.value("uses_gpu", false);
  facts_.stopped_at_limit = done.contains("stopped");
  facts_.memory_bytes = done.value("memory_bytes", uint64_t{0});
  steps_ = facts_.stopped_at_limit ? static_cast<int>(observed.steps.size()) : kMostScriptSteps;
  return observed;
}

std::unique_ptr<Trial> Script::trial(const Target& target) {
  return std::make_unique<ScriptTrial>(*this, target);
}

Json Script::request(const Target& target, Side side) const {
  Json fields{{"op", "script"},          {"path", std::filesystem::absolute(path_)},
              {"arguments", arguments_}, {"side", name_of(side)},
              {"mode", target.mode},     {"settings", to_json(target.settings)},
              {"trace", trace_.path()},  {"saves", false},
              {"max_steps", steps_},     {"max_bytes", kMostScriptBytes}};
  fields.update(backend_fields(target, target.block_sizes));
  return fields;
}

std::function<void(const Json&)> Script::progress(std::string run) const {
  if (on_progress) on_progress(run, 0);
  return [this, run = std::move(run), steps = std::make_shared<int>(0)](const Json& /*step*/) {
    if (on_progress) on_progress(run, ++*steps);
  };
}

}  // namespace gradiff
