#include "runtime/torch/inspection.h"

#include <fmt/core.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "runtime/torch/replies.h"
#include "support/containers.h"
#include "support/error.h"

namespace gradiff {
namespace {

// Reads a value as the worker's pattern_steps.py writes it. A dtype that gradiff lacks, like
// anything else that it cannot express, becomes `none`.
Value read_value(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_array()) return map_to_vector(json, read_value);
  if (json.contains("ref")) return Ref{json["ref"]};
  if (json.contains("word")) return Word{json["word"]};
  if (json.contains("real")) return std::strtod(json["real"].get<std::string>().c_str(), nullptr);
  if (!json.contains("dtype")) return kNone;
  const std::optional<DType> dtype = find_dtype(json["dtype"].get<std::string>());
  return dtype ? Value(*dtype) : kNone;
}

Pattern read_pattern(const Json& json) {
  Pattern pattern{json.at("name"), json.at("file"), json.at("pass"), json.at("needs_freezing")};
  for (const auto& [name, type] : json.at("inputs").items()) {
    const auto dtype = find_dtype(type.at("dtype").get<std::string>());
    pattern.inputs[name] = {dtype.value_or(DType::kF32), type.at("shape")};
  }
  for (const Json& step : json.at("steps")) {
    pattern.steps.push_back({step.at("result"), step.at("op"), {}});
    for (const auto& [name, value] : step.at("arguments").items())
      pattern.steps.back().arguments[name] = read_value(value);
  }
  return pattern;
}

TensorType read_type(const Json& json) {
  return {find_dtype(json.at("dtype").get<std::string>()).value(), json.at("shape")};
}

OpSample read_sample(const Json& json) {
  OpSample sample;
  for (const Json& argument : json.at("arguments"))
    sample.arguments.emplace_back(argument.at(0), read_value(argument.at(1)));
  for (const auto& [name, each] : json.at("operands").items()) {
    OpSample::Operand& operand = sample.operands[name];
    operand = {.type = read_type(each), .is_written = each.at("is_written")};
    if (each.contains("values")) operand.values = read_value(each["values"]);
    if (each.contains("range"))
      operand.range = each["range"] == "unit" ? Range::kUnit : Range::kPositive;
  }
  for (const auto& [autocast, each] : json.at("results").items()) {
    const auto type = [](const Json& result) {
      return result.is_null() ? std::nullopt : std::optional(read_type(result));
    };
    sample.results[find_dtype(autocast)] = {map_to_vector(each.at("types"), type),
                                            each.at("is_sequence")};
  }
  return sample;
}

CustomOp inspect_custom_op(PyTorch& torch, const std::string& name) {
  CustomOp op{name};
  const auto untested = [&](const std::string& reason) {
    return fmt::format("{} is not tested, because {}. Give it samples in gradiff_samples.", name,
                       reason);
  };
  Json reply;
  try {
    reply = torch.ask_worker(
        {{"op", "custom_op"}, {"name", name}, {"device", name_of(torch.device())}});
  } catch (const EnvironmentError& death) {
    op.limitation = untested(fmt::format("calling it ended the process ({})", death.what()));
    return op;
  }
  if (reply.contains("error")) throw InputError("--import: " + reply.value("error", ""));
  op = {name, reply.at("schema"), map_to_vector(reply.at("samples"), read_sample),
        reply.at("has_backward")};
  if (op.samples.empty()) {
    op.limitation = untested(reply.at("refusal"));
  } else if (op.has_backward && !reply.at("takes_float64")) {
    op.limitation = fmt::format(
        "The backward of {} is not compared with finite differences, because it does not run in "
        "float64.",
        name);
  }
  return op;
}

}  // namespace

std::vector<CustomOp> inspect_custom_ops(PyTorch& torch) {
  return map_to_vector(torch.info().custom_ops,
                       [&](const std::string& name) { return inspect_custom_op(torch, name); });
}

InstalledCompiler inspect_compiler(PyTorch& torch, bool with_patterns) {
  const Json reply = torch.ask_worker({{"op", "inspect"}, {"with_patterns", with_patterns}});
  InstalledCompiler installed;
  for (const auto& [name, value] : reply.at("settings").items())
    installed.settings[name] = read_value(value);
  if (!with_patterns) return installed;
  reply.at("pre_grad_passes").get_to(installed.pre_grad_passes);
  reply.at("post_grad_passes").get_to(installed.post_grad_passes);
  installed.patterns = map_to_vector(reply.at("patterns"), read_pattern);
  return installed;
}

SourceListing list_source_lines(PyTorch& torch, const std::vector<std::string>& paths) {
  const Json reply = torch.ask_worker({{"op", "source_lines"}, {"paths", paths}});
  return {reply.at("root").get<std::string>(), read_source_lines(reply.at("lines"))};
}

}  // namespace gradiff
