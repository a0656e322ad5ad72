#include "runtime/torch/samples/encoding.h"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "support/containers.h"

namespace gradiff {
namespace {

DType read_dtype(const Json& json) { return find_dtype(json.get<std::string>()).value(); }

OpSample::Operand read_operand(const Json& json) {
  static const std::map<std::string, Range> ranges{{"any", Range::kAny},
                                                   {"positive", Range::kPositive},
                                                   {"above_one", Range::kAboveOne},
                                                   {"unit", Range::kUnit},
                                                   {"signed_unit", Range::kSignedUnit}};
  OpSample::Operand operand{.type = {read_dtype(json.at("dtype")), json.at("shape")},
                            .range = ranges.at(json.value("range", "any")),
                            .is_written = json.value("is_written", false),
                            .takes_variants_dtype = json.value("takes_variants_dtype", false),
                            .is_differentiable = json.value("is_differentiable", true)};
  if (json.contains("values")) operand.values = read_value(json["values"]);
  return operand;
}

std::optional<OpSample::Result> read_result(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return OpSample::Result{json.at("shape"), json.value("is_differentiable", true)};
}

OpSample::Variant read_variant(const Json& json) {
  return {read_dtype(json.at(0)), find_dtype(json.at(1).get<std::string>()),
          map_to_vector(json.at(2), read_dtype), json.at(3)};
}

}  // namespace

Value read_value(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_array()) return map_to_vector(json, read_value);
  if (json.contains("ref")) return Ref{json["ref"]};
  if (json.contains("word")) return Word{json["word"]};
  if (json.contains("real")) return std::strtod(json["real"].get<std::string>().c_str(), nullptr);
  if (!json.contains("dtype")) return kNone;
  const std::optional<DType> dtype = find_dtype(json["dtype"].get<std::string>());
  return dtype ? Value(*dtype) : kNone;
}

OpSample read_sample(const Json& json) {
  OpSample sample{.results = map_to_vector(json.at("results"), read_result),
                  .returns_sequence = json.at("returns_sequence"),
                  .variants = map_to_vector(json.at("variants"), read_variant),
                  .is_elementwise = json.value("is_elementwise", false),
                  .needs_contiguous = json.value("needs_contiguous", false),
                  .needs_generic_values = json.value("needs_generic_values", false)};
  for (const Json& argument : json.at("arguments"))
    sample.arguments.emplace_back(argument.at(0), read_value(argument.at(1)));
  for (const auto& [name, operand] : json.at("operands").items())
    sample.operands[name] = read_operand(operand);
  return sample;
}

}  // namespace gradiff
