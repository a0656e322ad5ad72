#include "triage/reduce/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <optional>
#include <set>
#include <unordered_set>
#include <vector>

#include "program/constructs/values/opaque.h"
#include "runtime/native/eager/inputs.h"
#include "support/containers.h"

namespace gradiff {
namespace {

// Whether the declaration is a floating-point input whose values are generated from a seed, and not
// written out as a literal.
bool is_float_tensor(const Statement& input) {
  return input.has(Trait::kSeeded) && is_float_input(input);
}

bool is_extreme(const Statement& input) {
  return is_float_tensor(input) && (input["values"] != "normal" || input["scale"] != 1);
}

void copy_values(const Statement& from, Statement& to) {
  for (const char* param : {"values", "scale", "shift", "high"}) to[param] = from[param];
}

// Returns a random input rewritten as a literal with `digits` significant digits, or with exact
// values if `digits` is 0. Returns nothing if a literal would be no easier to read, as for a tensor
// of more than 8 elements.
std::optional<Statement> as_literal(const Statement& input, int digits) {
  constexpr int64_t kMostListed = 8;
  if (!is_float_tensor(input)) return std::nullopt;
  const int64_t count = element_count(
      map_to_vector(input["shape"].items(), [](const Value& size) { return size.as<int64_t>(); }));
  if (count == 0 || count > kMostListed || input["values"] == "ones" ||
      input["values"] == "permutation")
    return std::nullopt;
  const Value::List values = map_to_vector(native::input_values(input).values, [&](double value) {
    return Value(digits == 0 ? value
                             : std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr));
  });
  Statement literal = make("literal", {input["dtype"], input["shape"], values, input["layout"],
                                       input["requires_grad"], input["parameter"]});
  literal.results = input.results;
  return literal;
}

}  // namespace

Edits replace_with_extreme_inputs(const Program& program, Device device) {
  Block extremes{make("tensor", {DType::kF32, Value::List{}, "nonfinite"})};
  for (const Statement& input : program.declarations) {
    if (is_extreme(input)) extremes.push_back(input);
  }
  Edits edits;
  const TensorsByName types = first_types(program, device);
  Program copy = program;
  const std::vector<Place> all = places(copy);
  std::unordered_set<Name> read_by_ops;
  for_each_statement(program, [&](const Statement& statement) {
    if (statement.op->form != Form::kTensorOp) return;
    for_each_use(statement, [&](const Name& used) { read_by_ops.insert(used); });
  });
  for (size_t index = 0; index < all.size(); ++index) {
    const Statement& statement = all[index].statement();
    if (statement.op->form != Form::kTensorOp || statement.results.size() != 1) continue;
    const auto result = types.find(statement.results[0]);
    if (result == types.end() || !is_float(result->second.dtype)) continue;
    if (!read_by_ops.contains(result->first)) continue;
    for (const Statement& extreme : extremes) {
      edits.emplace_back([=, name = result->first, like = result->second](Program& p) {
        replace(places(p)[index], {});
        const Name input = add_input(p, like);
        copy_values(extreme, *find_input(p, input));
        replace_uses(p, name, input);
      });
    }
  }
  return edits;
}

Edits simplify_inputs(const Program& program, Device /*device*/) {
  Edits edits;
  for (const DType from : {DType::kF64, DType::kF16, DType::kBF16}) {
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        if (!input.has(Trait::kSetting) && input["dtype"] == from) input["dtype"] = DType::kF32;
      }
      for_each_stated_type(p, [&](TensorType& type) {
        if (type.dtype == from) type.dtype = DType::kF32;
      });
    });
  }
  for (size_t i = 0; i < program.declarations.size(); ++i) {
    if (!is_float_tensor(program.declarations[i])) continue;
    edits.emplace_back([=](Program& p) {
      Statement& old = p.declarations[i];
      copy_values(make("tensor", {old["dtype"], old["shape"], "normal"}), old);
    });
  }
  return edits;
}

Edits shrink_shapes(const Program& program, Device /*device*/) {
  std::set<int64_t, std::greater<>> sizes;
  std::set<size_t, std::greater<>> ranks;
  for (const Statement& input : program.declarations) {
    if (!input.has(Trait::kSeeded)) continue;
    ranks.insert(input["shape"].items().size());
    for (const Value& size : input["shape"].items()) sizes.insert(size.as<int64_t>());
  }
  Edits edits;
  for (const size_t rank : ranks) {
    if (rank < 2) continue;
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        if (!input.has(Trait::kSeeded) || input["shape"].items().size() != rank) continue;
        input["shape"].as<Value::List>().erase(input["shape"].as<Value::List>().begin());
      }
      for_each_stated_type(p, [&](TensorType& type) {
        if (type.shape.size() == rank) type.shape.erase(type.shape.begin());
      });
    });
  }
  for (const int64_t size : sizes) {
    // A dimension never shrinks to 1, because PyTorch's compiler treats that size as a special
    // case, and it is no easier to read than 2.
    for (const int64_t smaller : std::set<int64_t>{2, 4, size / 2}) {
      if (smaller >= 2 && smaller < size)
        edits.emplace_back([=](Program& p) {
          resize(p, size, smaller);
          resize_opaque_ops(p, size, smaller);
        });
    }
  }
  return edits;
}

Edits spell_out_inputs(const Program& program, Device /*device*/) {
  Edits edits;
  const bool all_small = std::ranges::all_of(program.declarations, [](const Statement& input) {
    return !input.has(Trait::kSeeded) || as_literal(input, 1);
  });
  for (const int digits : {1, 3, 0}) {
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        // Normally distributed inputs become literals only if every random input can, because a
        // program that mixes the two is no easier to read. They are never written out with all
        // their digits.
        const bool is_ordinary = input.has(Trait::kSeeded) && input["values"] == "normal";
        if (is_ordinary && (!all_small || digits == 0)) continue;
        input = as_literal(input, digits).value_or(input);
      }
    });
  }
  return edits;
}

bool has_extreme_inputs(const Program& program) {
  return std::ranges::any_of(program.declarations, is_extreme);
}

}  // namespace gradiff
