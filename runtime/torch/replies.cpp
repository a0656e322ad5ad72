#include "runtime/torch/replies.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

namespace gradiff {
namespace {

Step read_step(const Json& json) {
  Step step{json.at("label"), json.value("line", 0)};
  if (json.contains("failure")) step.failure = read_failure(json["failure"]);
  for (const Json& state : json.at("state")) {
    step.state.push_back({state.at("name"), state.at("expression"), state.at("value")});
  }
  step.random_state = json.value("random_state", "");
  step.ran_graph = json.value("ran_graph", true);
  step.drew_random = json.value("drew_random", true);
  return step;
}

Role read_role(const std::string& name) {
  if (name == "gradient") return Role::kGradient;
  if (name == "state" || name == "variable") return Role::kState;
  return name == "leftover" ? Role::kLeftover : Role::kValue;
}

// Takes the indices of a sampled tensor's elements off the end of `payload`, and then the eager
// run's values if they were sent. What remains are the tensor's own values.
Sampling read_sampling(const Json& json, const TensorType& type, std::string& payload,
                       TensorObservation tensor) {
  Sampling sampling{json.at("shape"), {}, json.at("suspects")};
  const auto count = static_cast<size_t>(type.numel());
  const size_t value_bytes = count * byte_size(type.dtype);
  const size_t copies = json.at("has_eager") ? 2 : 1;
  if (count > payload.size() || sampling.suspects > count ||
      payload.size() != copies * value_bytes + count * sizeof(int64_t))
    throw GarbledReply("a sample whose size does not match its shape");
  sampling.indices.resize(count);
  std::memcpy(sampling.indices.data(), &payload[copies * value_bytes], count * sizeof(int64_t));
  if (copies == 2) {
    tensor.array = Array{type, payload.substr(value_bytes, value_bytes)};
    sampling.eager = std::make_shared<TensorObservation>(std::move(tensor));
  }
  payload = payload.substr(0, value_bytes);
  return sampling;
}

TensorObservation read_tensor(const Json& json, std::string& payload, int line) {
  TensorObservation tensor{json.at("label"), read_role(json.value("role", "")), line};
  if (!json.contains("dtype")) return tensor;
  const std::optional<DType> dtype = find_dtype(json.at("stored_as").get<std::string>());
  if (!dtype || !kCommonDTypes.has(*dtype)) throw GarbledReply("a tensor of an unknown dtype");
  const TensorType type{*dtype, json.at("shape")};
  if (json.contains("sample"))
    tensor.sampling =
        std::make_shared<Sampling>(read_sampling(json["sample"], type, payload, tensor));
  const bool fits = std::ranges::all_of(type.shape, [](int64_t size) { return size >= 0; }) &&
                    payload.size() % byte_size(type.dtype) == 0 &&
                    static_cast<int64_t>(payload.size() / byte_size(type.dtype)) == type.numel();
  if (!fits) throw GarbledReply("a tensor whose size does not match its shape");
  tensor.array = Array{type, std::move(payload)};
  tensor.dtype = json["dtype"];
  tensor.requires_grad = json.at("requires_grad");
  tensor.aliases = json.at("aliases");
  tensor.text = json.value("text", "");
  return tensor;
}

template <class Read>
auto reading(Read read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    throw GarbledReply(error.what());
  }
}

}  // namespace

Failure read_failure(const Json& json) {
  return reading([&]() -> Failure {
    if (json.contains("unsupported")) return {Failure::Kind::kUnsupported, "", json["unsupported"]};
    const bool no_memory = json.value("no_memory", false);
    return {no_memory ? Failure::Kind::kNoMemoryLeft : Failure::Kind::kException,
            json.at("type"),
            json.at("message"),
            json.at("line"),
            json.at("function"),
            json.at("declined"),
            json.at("own_check"),
            json.value("declined_op", ""),
            json.value("traceback", "")};
  });
}

std::optional<CustomOpFault> read_custom_op_fault(const Json& done) {
  using enum CustomOpFault::Check;
  static const std::map<std::string, CustomOpFault::Check> checks{{"check_writes", kWrites},
                                                                  {"check_aliases", kAliases},
                                                                  {"check_fake", kFake},
                                                                  {"check_backward", kBackward}};
  return reading([&]() -> std::optional<CustomOpFault> {
    const Json& fault = done.at("fault");
    if (fault.is_null()) return std::nullopt;
    const auto check = checks.find(fault.at("check"));
    if (check == checks.end()) throw GarbledReply("an unknown check of a custom op");
    return CustomOpFault{check->second, check->first, fault.at("op"), fault.at("message")};
  });
}

bool is_last_reply(const Json& message) {
  return message.contains("type") && message["type"] == "done";
}

void read_observation(const Json& message, std::string& payload, Observations& observed) {
  reading([&] {
    if (message.at("type") == "step") return observed.steps.push_back(read_step(message));
    if (observed.steps.empty()) throw GarbledReply("a tensor before any step");
    Step& step = observed.steps.back();
    step.tensors.push_back(read_tensor(message, payload, step.line));
  });
}

std::vector<SourceLine> read_source_lines(const Json& by_file) {
  std::vector<SourceLine> lines;
  for (const auto& [file, in_file] : by_file.items()) {
    for (const Json& line : in_file) lines.push_back({file, line.at(0), line.at(1)});
  }
  return lines;
}

void read_summary(const Json& done, Observations& observed) {
  if (observed.steps.empty()) throw GarbledReply("a run with no step");
  reading([&] {
    observed.calls = done.value("calls", 0);
    observed.calls_without_graph = done.value("calls_without_graph", 0);
    observed.hit_recompile_limit = done.value("hit_recompile_limit", false);
    observed.why_uncompiled = done.value("why_uncompiled", "");
    observed.graphs_built = done.value("graphs_built", 0);
    observed.ops_run = done.value("ops_run", 0);
    observed.seconds = done.value("seconds", 0.0);
    observed.parts = done.value("parts", observed.parts);
    if (done.contains("lines")) observed.lines = read_source_lines(done["lines"]);
  });
}

std::optional<Failure> read_float64_run(const Json& message, const std::string& payload,
                                        const Float64Request& runs, const Float64Sink& sink) {
  return reading([&]() -> std::optional<Failure> {
    if (message.at("type") == "step") {
      return message.contains("failure") ? std::optional(read_failure(message["failure"]))
                                         : std::nullopt;
    }
    if (const std::string op = message.value("unfollowed", ""); !op.empty() && runs.on_unfollowed)
      runs.on_unfollowed(message.at("label"), op);
    const size_t size = payload.size() / sizeof(double) / (runs.end_run - runs.first_run);
    // Reading the string's bytes as doubles is safe for alignment. A long string keeps them on the
    // heap, and a short one keeps them inside the string object, aligned like a pointer.
    const auto* values = reinterpret_cast<const double*>(payload.data());
    for (int run = runs.first_run; run < runs.end_run; ++run, values += size) {
      sink(message.at("label"), run, {values, size});
    }
    return std::nullopt;
  });
}

}  // namespace gradiff
