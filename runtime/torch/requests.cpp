#include "runtime/torch/requests.h"

#include <nlohmann/json.hpp>

#include "runtime/torch/replies.h"
#include "support/error.h"

namespace gradiff {

Observations observe(Worker& worker, const Json& request, double timeout_seconds, Json& done,
                     const StepListener& on_step) {
  Observations observed;
  const auto listen = [&](const Json& message, std::string& payload) {
    read_observation(message, payload, observed);
    if (on_step && message["type"] == "step") on_step(message);
  };
  if (auto failure = worker.exchange(request, timeout_seconds, listen, done)) {
    observed.steps.push_back({"the run", 0, std::move(failure)});
    done = Json::object();
  }
  if (done.contains("syntax_error")) return observed;
  read_summary(done, observed);
  if (observed.failure() &&
      observed.failure()->message.find("No space left on device") != std::string::npos) {
    throw StorageError(
        "the disk that holds the compiler's caches is full; free some space, or point TMPDIR "
        "elsewhere");
  }
  return observed;
}

std::optional<Failure> collect_shadow(Worker& worker, Json request, const ShadowRequest& runs,
                                      double timeout_seconds, const ShadowSink& sink,
                                      const StepListener& on_step) {
  request.update(
      {{"side", "shadow"}, {"runs", {runs.first_run, runs.end_run}}, {"labels", runs.labels}});
  std::optional<Failure> raised;
  size_t received = 0;
  const auto listen = [&](const Json& message, std::string& payload) {
    if (auto failure = read_shadow(message, payload, runs, sink)) raised = std::move(failure);
    if (message["type"] != "step") return void(++received);
    if (on_step) on_step(message);
  };
  Json done;
  if (auto failure = worker.exchange(request, timeout_seconds, listen, done)) return failure;
  if (received == runs.labels.size()) return std::nullopt;
  return raised.value_or(Failure{.message = "it took another path than the eager run"});
}

const char* name_of(Side side) { return side == Side::kEager ? "eager" : "compiled"; }

Json to_json(const std::vector<Setting>& settings) {
  Json list = Json::array();
  for (const Setting& setting : settings)
    list.push_back({{"name", setting.name}, {"value", setting.value}});
  return list;
}

}  // namespace gradiff
