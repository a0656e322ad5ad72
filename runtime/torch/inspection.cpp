#include "runtime/torch/inspection.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "program/constructs/values/opaque.h"
#include "runtime/torch/replies.h"
#include "runtime/torch/samples/encoding.h"
#include "support/containers.h"
#include "support/error.h"

namespace gradiff {
namespace {

Pattern read_pattern(const Json& json) {
  Pattern pattern{json.at("name"), json.at("file"), json.at("pass"), json.at("needs_freezing")};
  for (const auto& [name, type] : json.at("inputs").items()) {
    const auto dtype = find_dtype(type.at("dtype").get<std::string>());
    pattern.inputs[name] = {dtype && kCommonDTypes.has(*dtype) ? *dtype : DType::kF32,
                            type.at("shape")};
  }
  for (const Json& step : json.at("steps")) {
    pattern.steps.push_back({step.at("result"), step.at("op"), {}});
    for (const auto& [name, value] : step.at("arguments").items())
      pattern.steps.back().arguments[name] = read_value(value);
  }
  return pattern;
}

SampledOp inspect_custom_op(PyTorch& torch, const std::string& name) {
  SampledOp op{name};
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
  op = {name, callable_of_custom_op(name), reply.at("schema"),
        map_to_vector(reply.at("samples"), read_sample)};
  if (op.samples.empty()) {
    op.limitation = untested(reply.at("refusal"));
  } else if (reply.at("has_backward") && !reply.at("takes_float64")) {
    op.limitation = fmt::format(
        "The backward of {} is not compared with finite differences, because it does not run in "
        "float64.",
        name);
  }
  return op;
}

}  // namespace

std::vector<SampledOp> inspect_custom_ops(PyTorch& torch) {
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

std::map<std::string, int> count_source_lines(PyTorch& torch) {
  return torch.ask_worker({{"op", "count_lines"}}).at("counts");
}

}  // namespace gradiff
