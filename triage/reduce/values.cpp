#include "triage/reduce/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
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

bool is_all_ones(const Statement& input) {
  return input["values"] == "ones" && input["scale"] == 1 && input["shift"] == 0;
}

void copy_values(const Statement& from, Statement& to) {
  for (const char* param : {"values", "scale", "shift", "high"}) to[param] = from[param];
}

int64_t elements_in(const Statement& input) {
  return element_count(
      map_to_vector(input["shape"].items(), [](const Value& size) { return size.as<int64_t>(); }));
}

// Whether the input's Python needs random numbers, which a reader cannot see.
bool is_drawn(const Statement& input) {
  return input.has(Trait::kSeeded) &&
         !contains(std::array{"ones", "zeros", "sequence"}, input["values"].word());
}

// Returns a random input rewritten as a literal with `digits` significant digits, or with exact
// values if `digits` is 0. Returns nothing if a literal would be no easier to read.
std::optional<Statement> as_literal(const Statement& input, int digits) {
  constexpr int64_t kMostListed = 16;
  if (!is_drawn(input) || elements_in(input) == 0 || elements_in(input) > kMostListed ||
      input["values"] == "permutation")
    return std::nullopt;
  const DType dtype = find_dtype(input["dtype"].word()).value();
  if (!kCommonDTypes.has(dtype)) return std::nullopt;
  // The native engines, which compute the values, have no integers but int64.
  Statement wide = input;
  if (kIntegers.has(dtype)) wide["dtype"] = DType::kI64;
  const Value::List values = map_to_vector(native::input_values(wide).values, [&](double value) {
    if (!is_float(dtype)) return Value(static_cast<int64_t>(value));
    return Value(digits == 0 ? value
                             : std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr));
  });
  Statement literal = make("literal", {input["dtype"], input["shape"], values, input["layout"],
                                       input["requires_grad"], input["parameter"]});
  literal.results = input.results;
  return literal;
}

// Lists edits that apply `change` to all random inputs at once, and then to each alone.
Edits change_drawn_inputs(const Program& program, const std::function<void(Statement&)>& change) {
  Edits edits{[=](Program& p) {
    for (Statement& input : p.declarations) {
      if (is_drawn(input)) change(input);
    }
  }};
  // Every edit costs a compile, and a program with many inputs is hard to read in any case.
  constexpr int kMostChangedAlone = 6;
  if (std::ranges::count_if(program.declarations, is_drawn) > kMostChangedAlone) return edits;
  // There is an edit for each declaration, so that keeping one does not move the others.
  for (size_t i = 0; i < program.declarations.size(); ++i) {
    edits.emplace_back([=](Program& p) {
      if (i < p.declarations.size() && is_drawn(p.declarations[i])) change(p.declarations[i]);
    });
  }
  return edits;
}

void fill_with(Statement& input, const char* distribution) {
  copy_values(make("tensor", {input["dtype"], input["shape"], distribution}), input);
  input["dim"] = -1;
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
    // Ones are the plainest values already. The reducer could not return to them, because it never
    // tries a program twice.
    const Statement& input = program.declarations[i];
    if (!is_float_tensor(input) || is_all_ones(input)) continue;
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

Edits fill_inputs_with_ones(const Program& program, Device /*device*/) {
  return change_drawn_inputs(program, [](Statement& input) {
    fill_with(input, "ones");
    input["seed"] = 0;
  });
}

Edits spell_out_inputs(const Program& /*program*/, Device /*device*/) {
  Edits edits;
  for (const int digits : {1, 3, 0}) {
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        // Normally distributed values are easier to read as a call than with all their digits.
        if (digits == 0 && is_drawn(input) && !is_extreme(input) && is_float_input(input)) continue;
        input = as_literal(input, digits).value_or(input);
      }
    });
  }
  return edits;
}

Edits fill_inputs_with_sequences(const Program& program, Device /*device*/) {
  return change_drawn_inputs(program, [](Statement& input) {
    // Larger numbers could overflow, and so swap the bug for one about infinities.
    constexpr int64_t kLongest = 256;
    if (elements_in(input) > kLongest || kBools.has(find_dtype(input["dtype"].word()).value()))
      return;
    fill_with(input, "sequence");
    input["seed"] = 0;
  });
}

Edits draw_inputs_uniformly(const Program& program, Device /*device*/) {
  return change_drawn_inputs(program, [](Statement& input) {
    if (is_float_input(input) && input["values"] != "unit") fill_with(input, "uniform");
  });
}

bool may_have_extreme_values(const Program& program) {
  bool can_make_nan = false;
  for_each_statement(program, [&](const Statement& each) {
    can_make_nan |= each.op->first && each.op->first->range != Range::kAny;
  });
  return can_make_nan || std::ranges::any_of(program.declarations, is_extreme);
}

}  // namespace gradiff
