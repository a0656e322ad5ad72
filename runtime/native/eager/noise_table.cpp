#include "runtime/native/eager/noise_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "runtime/torch/worker_files.h"

namespace gradiff::native {
namespace {

using TableJson = nlohmann::json;

// Removes `key` from a JSON object and returns its value, or `otherwise` if the key is missing.
// Keys are removed as they are read, so that any that remain can be reported as unknown.
TableJson take_key(TableJson& object, const char* key, TableJson otherwise = {}) {
  if (!object.contains(key)) return otherwise;
  TableJson value = std::move(object[key]);
  object.erase(key);
  return value;
}

void require_all_taken(const TableJson& object) {
  if (!object.empty())
    throw std::logic_error(fmt::format("the noise table has unknown entries: {}", object.dump()));
}

NoiseTable::Constants read_constants(TableJson given) {
  const NoiseTable::Constants constants{.dither = take_key(given, "dither"),
                                        .share_fused = take_key(given, "share_fused"),
                                        .hash_ignored_bits = take_key(given, "hash_ignored_bits"),
                                        .tf32_epsilon = take_key(given, "tf32_epsilon"),
                                        .gpu_half_partials = take_key(given, "gpu_half_partials")};
  require_all_taken(given);
  return constants;
}

NoiseSize read_size(TableJson units) {
  const NoiseSize size{.dtype = take_key(units, "dtype", 0),
                       .working = take_key(units, "working", 0),
                       .half = take_key(units, "half", 0),
                       .float64 = take_key(units, "float64", 0)};
  require_all_taken(units);
  return size;
}

// Returns the `noise` field of the noise table's class `name`, merged with what that class inherits
// through its `extends` field.
TableJson noise_with_inherited(const TableJson& classes, const std::string& name) {
  const TableJson& entry = classes.at(name);
  TableJson noise = entry.contains("extends") ? noise_with_inherited(classes, entry.at("extends"))
                                              : TableJson::object();
  noise.update(entry.value("noise", TableJson::object()));
  return noise;
}

NoiseClass read_class(const TableJson& classes, const std::string& name) {
  TableJson noise = noise_with_inherited(classes, name);
  NoiseClass result;
  result.name = name;
  // The native float64 runs can derive an element's noise from a hash of its value or draw it at
  // random, but not both. So a class of ops with `by_value` noise gets none of the random kinds.
  if (noise.contains("by_value")) {
    result.by_value = read_size(take_key(noise, "by_value"));
  } else {
    result.operands = read_size(take_key(noise, "operands"));
    result.results = read_size(take_key(noise, "results"));
    result.partials = read_size(take_key(noise, "partials"));
  }
  for (const std::string& kind :
       classes.at(name).value("native_omits", std::vector<std::string>{})) {
    if (noise.erase(kind) == 0) {
      throw std::logic_error(
          fmt::format("the noise class '{}' has no need to list '{}' in native_omits", name, kind));
    }
  }
  for (const auto& item : noise.items()) result.unimplemented.push_back(item.key());
  return result;
}

}  // namespace

double NoiseSize::on(DType result) const {
  const double own = epsilon(result);
  return working * std::min(own, epsilon(DType::kF32)) +
         own * (dtype + (is_half(result) ? half : 0) + (result == DType::kF64 ? float64 : 0));
}

NoiseTable::NoiseTable(std::string_view json) {
  const TableJson table = TableJson::parse(json);
  constants_ = read_constants(table.at("constants"));
  const TableJson& classes = table.at("classes");
  for (const auto& item : classes.items()) {
    classes_.emplace(item.key(), read_class(classes, item.key()));
    for (const std::string& op : item.value().value("ops", std::vector<std::string>{}))
      class_by_op_.emplace(op, item.key());
  }
}

const NoiseClass& NoiseTable::named(std::string_view name) const {
  const auto found = classes_.find(name);
  if (found == classes_.end())
    throw std::logic_error(fmt::format("the noise table has no class '{}'", name));
  if (const auto& lacking = found->second.unimplemented; !lacking.empty()) {
    throw std::logic_error(
        fmt::format("the native engines lack the noise '{}' of the class '{}'", lacking[0], name));
  }
  return found->second;
}

const NoiseClass& NoiseTable::class_of(std::string_view aten_name) const {
  const auto found = class_by_op_.find(aten_name);
  return named(found == class_by_op_.end() ? std::string_view("function") : found->second);
}

std::string_view noise_table_json() {
  return content_of(worker_files(), "float64/noise/table.json");
}

const NoiseTable& noise_table() {
  static const NoiseTable table(noise_table_json());
  return table;
}

}  // namespace gradiff::native
