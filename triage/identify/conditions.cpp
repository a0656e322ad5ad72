#include "triage/identify/conditions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "program/check/checker.h"
#include "program/ir/edit.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

TensorType type_of_input(const Statement& input) {
  return {
      find_dtype(input["dtype"].word()).value(),
      map_to_vector(input["shape"].items(), [](const Value& size) { return size.as<int64_t>(); })};
}

// Lists the numbers that decide how large an input's values are.
std::vector<double> magnitudes_of(const Statement& input) {
  if (!input.has(Trait::kSeeded))
    return map_to_vector(input["values"].items(), [](const Value& v) { return v.number(); });
  constexpr double kSmallestWide = 0x1p-16;
  std::vector<double> numbers{input["scale"].number(), input["shift"].number()};
  if (input["values"] == "nonfinite") numbers.push_back(NAN);
  if (input["values"] == "wide") numbers.push_back(kSmallestWide);
  return numbers;
}

void add_dtypes(const Block& inputs, std::vector<Condition>& conditions) {
  std::vector<DType> dtypes;
  for (const Statement& input : inputs) append_unique(dtypes, type_of_input(input).dtype);
  // Beside another dtype, int64 and bool are those of indices and masks.
  for (const DType helper : {DType::kI64, DType::kBool}) {
    if (dtypes.size() > 1) std::erase(dtypes, helper);
  }
  if (dtypes == std::vector{DType::kF32}) return;
  for (const DType dtype : dtypes) {
    conditions.push_back(
        {std::string(name_of(dtype)),
         fmt::format("{} {}", dtype == dtypes[0] ? "in" : "and", torch_name(dtype))});
  }
}

void add_values(const Block& inputs, std::vector<Condition>& conditions) {
  constexpr double kTiny = 1e-4;
  constexpr double kHuge = 1e4;
  std::vector<double> numbers;
  for (const Statement& input : filter(inputs, [](const Statement& each) {
         return is_differentiable(type_of_input(each).dtype);
       }))
    append(numbers, magnitudes_of(input));
  const auto any = [&](auto test) { return std::ranges::any_of(numbers, test); };
  if (any([](double x) { return !std::isfinite(x); })) {
    conditions.push_back({"nonfinite_inputs", "for NaN or infinite inputs", true});
  } else if (any([](double x) { return std::abs(x) >= kHuge; })) {
    conditions.push_back({"extreme_inputs", "for very large inputs", true});
  } else if (any([](double x) { return x != 0 && std::abs(x) <= kTiny; })) {
    conditions.push_back({"extreme_inputs", "for very small inputs", true});
  }
}

void add_shapes(const Block& inputs, std::vector<Condition>& conditions) {
  constexpr int64_t kManyElements = 1024;
  std::set<std::string> layouts;
  std::set<int64_t> counts;
  for (const Statement& input : inputs) {
    if (input["layout"] != "contiguous") layouts.insert(input["layout"].word());
    counts.insert(type_of_input(input).numel());
  }
  for (const std::string& layout : layouts) {
    conditions.push_back(
        {layout + "_inputs", fmt::format("for {} inputs", replace_all(layout, "_", "-"))});
  }
  if (counts.contains(0)) conditions.push_back({"empty_inputs", "for empty tensors"});
  if (!counts.empty() && *counts.rbegin() >= kManyElements)
    conditions.push_back({"large_inputs", fmt::format("for {} elements", *counts.rbegin())});
}

// Whether a compiled function gets two tensors, as arguments or as globals, that share memory.
bool passes_aliases(const Program& program) {
  bool found = false;
  Checker checker(program, check(program).device(), Strictness::kLenient);
  checker.observe([&](const Statement& call, const Checker& now) {
    if (!call.has(Trait::kCall)) return;
    const Function& function = now.function(call["function"].name());
    if (!function.has(Trait::kCompiles)) return;
    std::vector<Name> names = names_reached(program, function);
    for_each_use(call, [&](const Name& name) { names.push_back(name); });
    std::set<StorageId> storages;
    for (const Name& name : names) {
      const Binding* binding = now.find(name);
      if (binding != nullptr && std::holds_alternative<TensorId>(*binding))
        found |= !storages.insert(now.tensor(name).storage).second;
    }
  });
  checker.run_program();
  return found;
}

}  // namespace

std::vector<Condition> conditions_of(const Program& program) {
  const Block inputs =
      filter(program.declarations, [](const Statement& each) { return each.has(Trait::kInput); });
  std::vector<Condition> conditions;
  add_dtypes(inputs, conditions);
  add_values(inputs, conditions);
  add_shapes(inputs, conditions);
  if (passes_aliases(program))
    conditions.push_back({"aliased_inputs", "when inputs share memory", true});
  return conditions;
}

}  // namespace gradiff
