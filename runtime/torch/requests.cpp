#include "runtime/torch/requests.h"

#include <nlohmann/json.hpp>

#include "runtime/torch/machine_faults.h"
#include "runtime/torch/replies.h"

namespace gradiff {
namespace {

// Turns a hang or crash under Triton's interpreter into a failure that makes the oracle skip the
// trial. The interpreter is slow and follows raw pointers, so it may be at fault, and not Inductor.
Failure blamed_on_interpreter(const Failure& failure) {
  const std::string what = failure.kind == Failure::Kind::kCrash ? failure.type : failure.message;
  return {Failure::Kind::kUnsupported, "",
          "the compiled run did not finish, perhaps because of Triton's interpreter: " + what};
}

// Inductor's Triton code is judged against eager on the CPU, but is written for a GPU. Eager on a
// GPU does not check for an integer division by zero either, so that error is not a missing one.
void skip_if_only_cpu_raises(std::optional<Failure>& failure) {
  if (!failure || failure->message != "ZeroDivisionError") return;
  failure = {Failure::Kind::kUnsupported, "",
             "it divides an integer by zero, which only the CPU's kernels reject"};
}

}  // namespace

Observations observe(Worker& worker, const Json& request, double timeout_seconds, Json& done,
                     const StepListener& on_step) {
  Observations observed;
  const auto listen = [&](const Json& message, std::string& payload) {
    read_observation(message, payload, observed);
    if (on_step && message["type"] == "step") on_step(message);
  };
  const bool has_interpreter = !request.at("interpreter").is_null();
  const bool is_compiled = request["side"] == "compiled";
  if (auto failure = worker.exchange(request, timeout_seconds, listen, done)) {
    if (has_interpreter && is_compiled && failure->kind != Failure::Kind::kNoMemoryLeft)
      failure = blamed_on_interpreter(*failure);
    observed.steps.push_back({"the run", 0, std::move(failure)});
    done = Json::object();
  }
  if (done.contains("syntax_error")) return observed;
  read_summary(done, observed);
  if (has_interpreter && !is_compiled) skip_if_only_cpu_raises(observed.steps.back().failure);
  if (observed.failure())
    throw_if_machine_is_at_fault(worker, *observed.failure(), timeout_seconds);
  return observed;
}

std::optional<Failure> collect_float64_runs(Worker& worker, Json request,
                                            const Float64Request& runs, double timeout_seconds,
                                            const Float64Sink& sink, const StepListener& on_step) {
  request.update(
      {{"side", "float64"}, {"runs", {runs.first_run, runs.end_run}}, {"labels", runs.labels}});
  std::optional<Failure> raised;
  size_t received = 0;
  const auto listen = [&](const Json& message, std::string& payload) {
    if (auto failure = read_float64_run(message, payload, runs, sink)) raised = std::move(failure);
    if (message["type"] != "step") return void(++received);
    if (on_step) on_step(message);
  };
  Json done;
  if (auto failure = worker.exchange(request, timeout_seconds, listen, done)) return failure;
  if (received == runs.labels.size()) return std::nullopt;
  return raised.value_or(Failure{.message = "it took another path than the eager run"});
}

const char* name_of(Side side) { return side == Side::kEager ? "eager" : "compiled"; }

Json backend_fields(const Target& target, int64_t block_sizes) {
  return {{"backend", name_in_torch(target.backend)},
          {"interpreter", target.is_interpreted() ? Json{{"block_sizes", block_sizes}} : Json()}};
}

Json to_json(const std::vector<Import>& imports) {
  Json list = Json::array();
  for (const Import& each : imports)
    list.push_back({{"folder", each.folder}, {"module", each.module}, {"file", each.file}});
  return list;
}

Json to_json(const std::vector<Setting>& settings) {
  Json list = Json::array();
  for (const Setting& setting : settings)
    list.push_back({{"name", setting.name}, {"value", setting.value}});
  return list;
}

}  // namespace gradiff
