#include "runtime/torch/script.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/torch/replies.h"
#include "runtime/torch/requests.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/machine.h"
#include "support/text.h"

namespace gradiff {
namespace {

// A script's compiled run or float64 runs may take this many times the eager run's timeout.
constexpr double kSlowScriptFactor = 10;

// Returns how many float64 runs can be made in one execution of the script. Each run keeps its own
// float64 copy of every tensor, so the available memory sets the limit.
int runs_per_pass(const PyTorch& torch, uint64_t eager_bytes) {
  uint64_t budget = std::min(uint64_t{3} << 30U, torch.options().memory_bytes / 2);
  if (const auto on_gpu = torch.device() == Device::kCuda ? free_gpu_memory() : std::nullopt)
    budget = std::min(budget, *on_gpu / 2);
  // The memory that one float64 run needs for each byte that the eager run used. Float64 is four
  // times the size of half precision, and adding noise needs temporary tensors on top of that.
  constexpr uint64_t kBytesPerEagerByte = 6;
  return static_cast<int>(
      std::clamp<uint64_t>(budget / (kBytesPerEagerByte * eager_bytes + 1), 1, 32));
}

// Whether `item()` and similar calls should return each float64 run's own value, so that simulated
// rounding errors carry through the script's Python arithmetic. That takes a separate execution of
// the script for each run, so it is limited to the first few dozen runs. The oracle's first request
// for runs gets it only if such a call occurs inside compiled code.
bool follows_numbers(const Script::Facts& facts, const Float64Request& runs) {
  constexpr int kMostSingleRuns = 33;
  return runs.end_run <= kMostSingleRuns &&
         (facts.reads_numbers_in_call || (facts.reads_numbers && runs.first_run > 0));
}

}  // namespace

class Script::ScriptTrial final : public Trial {
 public:
  ScriptTrial(Script& script, Target target, ScriptChanges changes)
      : script_(script), target_(std::move(target)), changes_(std::move(changes)) {}

  Observations run(Side side) override {
    Worker worker(script_.torch_);
    worker.on_read_input = script_.input_reader();
    Json done;
    if (side == Side::kCompiled)
      return script_.observe_compiled(worker, script_.request(target_, changes_, side), target_,
                                      done);
    return observe(worker, script_.request(target_, {}, side), script_.timeout(false), done,
                   script_.progress("eager run"));
  }

  std::optional<Failure> run_in_float64(const Float64Request& all,
                                        const Float64Sink& sink) override {
    Json request = script_.request(target_, {}, Side::kEager);
    const bool is_single = follows_numbers(script_.facts_, all);
    request.update({{"follows_numbers", is_single}, {"is_first_round", all.first_run == 0}});
    const int stride = is_single ? 1 : runs_per_pass(script_.torch_, script_.facts_.memory_bytes);
    for (Float64Request runs = all; runs.first_run < all.end_run; runs.first_run += stride) {
      runs.end_run = std::min(runs.first_run + stride, all.end_run);
      Worker worker(script_.torch_);
      worker.on_read_input = script_.input_reader();
      const auto on_step =
          script_.progress(fmt::format("float64 run {} of {}", runs.end_run, all.end_run));
      if (auto failure =
              collect_float64_runs(worker, request, runs, script_.timeout(true), sink, on_step))
        return failure;
    }
    return std::nullopt;
  }

 private:
  Script& script_;
  Target target_;
  ScriptChanges changes_;
};

Observations Script::record() {
  Json first = request({.backend = ""}, {}, Side::kEager);
  first.update({{"is_first_run", true}, {"stock_settings", command_.stock_settings}});
  const auto report = progress("eager run");
  const auto on_step = [&](const Json& step) {
    facts_.backward_contexts = step.at("backward_autocast");
    facts_.draws = facts_.draws || step.value("draws", false);
    for (const Json& type : step.value("unreadable", Json::array())) facts_.unreadable_type = type;
    report(step);
  };
  Worker worker(torch_);
  worker.on_read_input = input_reader();
  Json done;
  Observations observed = observe(worker, first, torch_.options().timeout_seconds, done, on_step);
  if (done.contains("syntax_error")) throw InputError(done.value("syntax_error", ""));
  read_facts(done);
  steps_ = facts_.stopped_at_limit ? static_cast<int>(observed.steps.size()) : kMostScriptSteps;
  return observed;
}

void Script::read_facts(const Json& done) {
  const auto read = [&]<class T>(const char* field, T& fact) { fact = done.value(field, T{}); };
  for (const Json& backend : done.value("backends", Json::array()))
    append_unique(facts_.backends, backend.get<std::string>());
  for (const Json& each : done.value("own_settings", Json::array()))
    facts_.own_settings.push_back({{each.at("name"), each.at("value")}, each.at("stock")});
  for (const Json& failure : done.value("failed_comparisons", Json::array()))
    failing_in_eager_.push_back(failure.at("position"));
  read("compile_options", facts_.compile_options);
  read("identifiers", facts_.identifiers);
  read("variables", facts_.variables);
  read("stock_settings", facts_.stock_settings);
  read("adds_hooks", facts_.adds_hooks);
  read("reads_numbers", facts_.reads_numbers);
  read("reads_numbers_in_call", facts_.reads_numbers_in_call);
  read("uses_gpu", facts_.uses_gpu);
  read("memory_bytes", facts_.memory_bytes);
  facts_.stopped_at_limit = done.value("stopped", "") == "limit";
}

std::unique_ptr<Trial> Script::trial(const Target& target, const ScriptChanges& changes) {
  return std::make_unique<ScriptTrial>(*this, target, changes);
}

CapturedRun Script::capture(const Target& target, const ScriptChanges& changes,
                            std::optional<size_t> last_step) {
  Json fields = request(target, changes, Side::kCompiled);
  fields.update({{"is_captured", !target.exports()}, {"picks_samples", !last_step}});
  if (last_step) fields.update({{"captures_up_to", *last_step}, {"max_steps", *last_step + 1}});
  auto worker = std::make_shared<Worker>(torch_);
  worker->on_read_input = input_reader();
  Json done;
  CapturedRun run{observe_compiled(*worker, fields, target, done)};
  run.calls = map_to_vector(done.value("captured", Json::array()), read_captured_call);
  run.has_custom_ops = done.value("has_custom_ops", false);
  run.replayer = std::make_unique<Replayer>(
      [worker, seconds = timeout(true)](const Json& request, const auto& listen, Json& reply) {
        return worker->exchange(request, seconds, listen, reply);
      });
  return run;
}

Observations Script::observe_compiled(Worker& worker, const Json& request, const Target& target,
                                      Json& done) {
  const std::string name = target.backend.empty() ? name_of(Side::kCompiled) : target.backend;
  Observations observed = observe(worker, request, timeout(true), done, progress(name + " run"));
  failed_comparisons_.clear();
  for (const Json& failure : done.value("failed_comparisons", Json::array())) {
    if (!contains(failing_in_eager_, failure.value("position", 0)))
      failed_comparisons_.push_back(read_failure(failure));
  }
  return observed;
}

double Script::timeout(bool is_slow) const {
  return torch_.options().timeout_seconds * (is_slow ? kSlowScriptFactor : 1);
}

Json Script::request(const Target& target, const ScriptChanges& changes, Side side) const {
  Json fields{{"op", "script"},
              {"path", command_.path},
              {"module", command_.module},
              {"folder", command_.folder},
              {"arguments", command_.arguments},
              {"input", command_.input->file()},
              {"dropped_options", command_.dropped_options},
              {"side", name_of(side)},
              {"mode", target.mode},
              {"settings", to_json(target.settings)},
              {"dropped_compile_options", changes.dropped_compile_options},
              {"replaces_results", changes.replaces_results},
              {"failing_in_eager", failing_in_eager_},
              {"trace", trace_.path()},
              {"is_first_run", false},
              {"is_captured", false},
              {"picks_samples", false},
              {"captures_up_to", nullptr},
              {"max_steps", steps_},
              {"max_bytes", kMostScriptBytes}};
  fields.update(backend_fields(target, target.block_sizes));
  return fields;
}

std::function<void(const Json&)> Script::progress(std::string run) const {
  on_progress(run);
  return [this, run = std::move(run), steps = std::make_shared<int>(0)](const Json& /*step*/) {
    on_progress(fmt::format("{}, {} done", run, counted(++*steps, "step")));
  };
}

std::function<void()> Script::input_reader() const {
  return [this] {
    on_progress("the script is reading standard input");
    command_.input->read_more();
  };
}

}  // namespace gradiff
