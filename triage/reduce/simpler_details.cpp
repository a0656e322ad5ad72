// The simplifications of single ops and inputs, which are tried once the structure is small.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "program/ir/edit.h"
#include "runtime/native/eager/inputs.h"
#include "support/containers.h"
#include "triage/reduce/simplifications.h"

namespace gradiff {
namespace {

using Edits = std::vector<Edit>;

// What may stand in for an op on `x`, from the plainest on.
Block stand_ins(const Statement& statement, const Ref& x) {
  // Each is a tensor, or a parameter that holds a number.
  std::vector<Ref> others;
  for_each_use(statement, [&](const Name& used) { append_unique(others, Ref{used}); });
  if (statement.op->has(Trait::kInPlace)) {
    Block writes{make("mul_", {x, 2}), make("add_", {x, 1})};
    for (const Ref& y : others) {
      if (y != x) writes.push_back(make("mul_", {x, y}));
    }
    return writes;
  }
  Block plain{make("clone", {x}), make("mul", {x, 2}), make("sin", {x}), make("mul", {x, x})};
  for (const Ref& y : others) append(plain, {make("mul", {y, y}), make("mul", {x, y})});
  for (const Ref& y : others) plain.push_back(make("add", {x, y}));
  plain.push_back(make("sum", {x}));
  for (const Ref& y : others) plain.push_back(make("mT", {y}));
  for (const Ref& y : others) plain.push_back(make("matmul", {x, y}));
  if (statement.op->has(Trait::kRandom)) plain.push_back(make("dropout", {x, 0.5}));
  return plain;
}

// Of several scopes that do the same, the commonest. Nothing for that one, or for another
// statement.
std::optional<Statement> plain_scope(const Statement& scope) {
  std::optional<Statement> plain;
  if (scope.is("set_grad_enabled") || scope.is("inference_mode")) {
    plain = make(scope.flag("mode") == scope.is("inference_mode") ? "no_grad" : "enable_grad");
  }
  if (scope.is("with")) plain = make("autocast", {"bf16"});
  if (plain) plain->body = scope.body;
  return plain;
}

// `gelu(a)` becomes `sin(a)`, so that the ops that are left are those that matter.
Edits plain_ops(const Program& program, Device device) {
  Edits edits;
  const std::map<Name, Tensor> types = first_types(program, device);
  Program copy = program;
  const std::vector<Place> all = places(copy);
  for (size_t index = 0; index < all.size(); ++index) {
    const Statement& statement = all[index].statement();
    if (const std::optional<Statement> plain = plain_scope(statement))
      edits.emplace_back([=](Program& p) { places(p)[index].statement() = *plain; });
    if (statement.op->form != Form::kTensorOp) continue;
    const Value::List operands = statement.args[0].items();
    if (operands.empty() || !operands[0].is<Ref>() || !types.contains(operands[0].name())) continue;
    // The checker refuses the edit if a later result is used.
    std::vector<Name> results = statement.results;
    if (results.size() > 1) results.resize(1);
    for (Statement plain : stand_ins(statement, operands[0].as<Ref>())) {
      plain.results = results;
      if (plain.op == statement.op) break;
      edits.emplace_back([=](Program& p) { places(p)[index].statement() = plain; });
    }
    // Other products' operands do not fit `matmul` as they are.
    const Tensor& x = types.at(operands[0].name());
    if (statement.is("matmul") || statement.op->cpu_cast != Cast::kLower) continue;
    edits.emplace_back([=, x = x](Program& p) {
      Tensor weight = x;
      weight.shape = {x.size(-1), x.size(-1)};
      Statement product = make("matmul", {operands[0], Ref{add_input(p, weight)}});
      product.results = results;
      places(p)[index].statement() = std::move(product);
    });
  }
  return edits;
}

bool is_float_input(const Statement& input) {
  return !input.is("config") && is_float(*find_dtype(input["dtype"].word()));
}

// As opposed to a literal.
bool is_float_tensor(const Statement& input) { return input.is("tensor") && is_float_input(input); }

void copy_values(const Statement& from, Statement& to) {
  for (const char* param : {"values", "scale", "shift", "high"}) to[param] = from[param];
}

// An op that only hands on extreme values, or makes a NaN, becomes an input that has them.
Edits replace_with_extreme_inputs(const Program& program, Device device) {
  Block extremes{make("tensor", {DType::kF32, Value::List{}, "nonfinite"})};
  for (const Statement& input : program.declarations) {
    if (is_float_tensor(input) &&
        (input["values"] != "normal" || input["scale"] != extremes[0]["scale"]))
      extremes.push_back(input);
  }
  Edits edits;
  const std::map<Name, Tensor> types = first_types(program, device);
  Program copy = program;
  const std::vector<Place> all = places(copy);
  for (size_t index = 0; index < all.size(); ++index) {
    const Statement& statement = all[index].statement();
    if (statement.op->form != Form::kTensorOp || statement.results.size() != 1) continue;
    const auto result = types.find(statement.results[0]);
    if (result == types.end() || !is_float(result->second.dtype)) continue;
    const bool feeds_an_op = std::ranges::any_of(all, [&](const Place& other) {
      bool feeds = false;
      for_each_use(std::as_const(other.statement()),
                   [&](const Name& used) { feeds = feeds || used == result->first; });
      return feeds && other.statement().op->form == Form::kTensorOp;
    });
    if (!feeds_an_op) continue;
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

// A write that only makes its target require grad goes, and the inputs require it from the start.
Edits require_grad_without_writes(const Program& program, Device /*device*/) {
  Edits edits;
  Program copy = program;
  const std::vector<Place> all = places(copy);
  for (size_t index = 0; index < all.size(); ++index) {
    if (!all[index].statement().op->has(Trait::kInPlace)) continue;
    edits.emplace_back([=](Program& p) {
      replace(places(p)[index], {});
      for (Statement& input : p.declarations) {
        if (is_float_input(input)) input["requires_grad"] = true;
      }
    });
  }
  return edits;
}

// Options go back to their defaults: all of a statement's at once, then one by one.
Edits reset_options(const Program& program, Device /*device*/) {
  Edits edits;
  size_t count = 0;
  const auto reset = [&](const std::vector<size_t>& params) {
    edits.emplace_back([params, wanted = count](Program& p) {
      size_t index = 0;
      for_each_statement(p, [&](Statement& statement) {
        if (index++ != wanted) return;
        for (const size_t i : params) statement.args[i] = *statement.op->params[i].default_value;
      });
    });
  };
  for_each_statement(program, [&](const Statement& statement) {
    std::vector<size_t> changed;
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const Param& param = statement.op->params[i];
      // A plain sum is no simpler than a cotangent, and a seed is no simpler for being 0.
      const bool essential = param.name == "seed" || param.name == "gradient";
      if (param.default_value && !statement.has_default(i) && !essential) changed.push_back(i);
    }
    if (changed.size() > 1 && !statement.is("tensor")) reset(changed);
    for (const size_t i : changed) reset({i});
    ++count;
  });
  return edits;
}

// Inputs become float32 and normally distributed.
Edits simplify_inputs(const Program& program, Device /*device*/) {
  Edits edits;
  for (const DType from : {DType::kF64, DType::kF16, DType::kBF16}) {
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        if (!input.is("config") && input["dtype"] == from) input["dtype"] = DType::kF32;
      }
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

// Each size shrinks wherever it occurs, and inputs lose leading dims.
Edits shrink_shapes(const Program& program, Device /*device*/) {
  std::set<int64_t, std::greater<>> sizes;
  std::set<size_t, std::greater<>> ranks;
  for (const Statement& input : program.declarations) {
    if (!input.is("tensor")) continue;
    ranks.insert(input["shape"].items().size());
    for (const Value& size : input["shape"].items()) sizes.insert(size.as<int64_t>());
  }
  Edits edits;
  for (const size_t rank : ranks) {
    if (rank < 2) continue;
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        if (!input.is("tensor") || input["shape"].items().size() != rank) continue;
        input["shape"].as<Value::List>().erase(input["shape"].as<Value::List>().begin());
      }
    });
  }
  for (const int64_t size : sizes) {
    // Size 1 is a special case to the compiler, and no easier to read than 2.
    for (const int64_t smaller : std::set<int64_t>{2, 4, size / 2}) {
      if (smaller >= 2 && smaller < size)
        edits.emplace_back([=](Program& p) { resize(p, size, smaller); });
    }
  }
  return edits;
}

// With `digits` significant ones, or all of them for 0. Nothing if there are too many to read.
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

// Small inputs are spelled out, as roughly as the failure allows. Ordinary random ones are all
// spelled out or none, since it is no gain to have both kinds.
Edits spell_out_inputs(const Program& program, Device /*device*/) {
  Edits edits;
  const bool all_small = std::ranges::all_of(program.declarations, [](const Statement& input) {
    return !input.is("tensor") || as_literal(input, 1);
  });
  for (const int digits : {1, 3, 0}) {
    edits.emplace_back([=](Program& p) {
      for (Statement& input : p.declarations) {
        const bool is_ordinary = input.is("tensor") && input["values"] == "normal";
        if (is_ordinary && (!all_small || digits == 0)) continue;
        input = as_literal(input, digits).value_or(input);
      }
    });
  }
  return edits;
}

}  // namespace

const std::vector<Pass>& detail_passes() {
  static const std::vector<Pass> all{replace_with_extreme_inputs,
                                     require_grad_without_writes,
                                     reset_options,
                                     plain_ops,
                                     simplify_inputs,
                                     shrink_shapes};
  return all;
}

const std::vector<Pass>& value_passes() {
  static const std::vector<Pass> all{spell_out_inputs};
  return all;
}

}  // namespace gradiff
