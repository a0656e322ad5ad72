#include "runtime/torch/replies.h"

#include <nlohmann/json.hpp>

#include "support/error.h"

namespace gradiff {
namespace {

Failure read_failure(const Json& json) {
  return {Failure::Kind::kException, json.at("type"),     json.at("message"),  json.at("line"),
          json.at("function"),       json.at("declined"), json.at("own_check")};
}

Step read_step(const Json& json) {
  Step step{json.at("label"), json.value("line", 0)};
  if (json.contains("failure")) step.failure = read_failure(json["failure"]);
  for (const Json& state : json.at("state")) {
    step.state.push_back({state.at("name"), state.at("expression"), state.at("value")});
  }
  step.random_state = json.value("random_state", "");
  step.ran_graph = json.value("ran_graph", true);
  return step;
}

Role read_role(const std::string& name) {
  if (name == "gradient") return Role::kGradient;
  return name == "leftover" ? Role::kLeftover : Role::kValue;
}

TensorObservation read_tensor(const Json& json, std::string& payload, int line) {
  TensorObservation tensor{json.at("label"), read_role(json.value("role", "")), line};
  if (!json.contains("dtype")) return tensor;
  const TensorType type{find_dtype(json.at("stored_as").get<std::string>()).value(),
                        json.at("shape")};
  if (payload.size() != type.numel() * byte_size(type.dtype)) {
    throw EnvironmentError("the worker sent a tensor whose size does not match its shape");
  }
  tensor.array = Array{type, std::move(payload)};
  tensor.dtype = json["dtype"];
  tensor.requires_grad = json.at("requires_grad");
  tensor.aliases = json.at("aliases");
  return tensor;
}

}  // namespace

Observations observe(Worker& worker, const Json& request, double timeout_seconds, Json& done,
                     const StepListener& on_step) {
  Observations observed;
  const auto listen = [&](const Json& message, std::string& payload) {
    if (message.at("type") == "step") {
      observed.steps.push_back(read_step(message));
      if (on_step) on_step(message);
    } else {
      Step& step = observed.steps.at(observed.steps.size() - 1);
      step.tensors.push_back(read_tensor(message, payload, step.line));
    }
  };
  if (auto failure = worker.exchange(request, timeout_seconds, listen, done)) {
    observed.steps.push_back({"the run", 0, std::move(failure)});
    done = Json::object();
  }
  observed.calls = done.value("calls", 0);
  observed.calls_without_graph = done.value("calls_without_graph", 0);
  observed.hit_recompile_limit = done.value("hit_recompile_limit", false);
  observed.graphs_built = done.value("graphs_built", 0);
  observed.seconds = done.value("seconds", 0.0);
  observed.new_lines = done.value("new_lines", std::vector<uint32_t>{});
  if (!observed.steps.empty() && observed.failure() &&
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
    if (message.at("type") == "step") {
      if (message.contains("failure")) raised = read_failure(message["failure"]);
      if (on_step) on_step(message);
      return;
    }
    ++received;
    const std::span all(reinterpret_cast<const double*>(payload.data()),
                        payload.size() / sizeof(double));
    const size_t size = all.size() / (runs.end_run - runs.first_run);
    for (int run = runs.first_run; run < runs.end_run; ++run) {
      sink(message.at("label"), run, all.subspan((run - runs.first_run) * size, size));
    }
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
