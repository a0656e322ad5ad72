#include "runtime/torch/inspection.h"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "runtime/torch/replies.h"
#include "support/containers.h"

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

}  // namespace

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
