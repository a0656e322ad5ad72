#include "triage/reduce/details.h"

#include <optional>
#include <utility>
#include <vector>

#include "support/containers.h"
#include "triage/identify/program_terms.h"

namespace gradiff {
namespace {

// Lists common ops, such as `clone(x)` and `sin(x)`, that the reducer can try in place of
// `statement`, simplest first. `x` is the statement's first operand.
Block plain_alternatives(const Statement& statement, const Ref& x) {
  // `operands` collects every name that the statement reads, even a parameter that holds a number.
  // If that makes a replacement op invalid, the checker rejects it later.
  std::vector<Ref> operands;
  for_each_use(statement, [&](const Name& used) { append_unique(operands, Ref{used}); });
  if (statement.op->has(Trait::kInPlace)) {
    Block writes{make("mul_", {x, 2}), make("add_", {x, 1})};
    for (const Ref& y : operands) {
      if (y != x) writes.push_back(make("mul_", {x, y}));
    }
    return writes;
  }
  Block plain{make("clone", {x}), make("mul", {x, 2}), make("sin", {x}), make("mul", {x, x})};
  for (const Ref& y : operands) append(plain, {make("mul", {y, y}), make("mul", {x, y})});
  for (const Ref& y : operands) plain.push_back(make("add", {x, y}));
  plain.push_back(make("sum", {x}));
  for (const Ref& y : operands) plain.push_back(make("mT", {y}));
  for (const Ref& y : operands) plain.push_back(make("matmul", {x, y}));
  if (statement.op->has(Trait::kRandom)) plain.push_back(make("dropout", {x, 0.5}));
  return plain;
}

}  // namespace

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
      // Two options are never reset to their defaults: `seed`, because 0 is no simpler than any
      // other seed, and `gradient`, because a backward from a non-scalar tensor cannot run without
      // it.
      const bool essential = param.name == "seed" || param.name == "gradient";
      if (param.default_value && !statement.has_default(i) && !essential) changed.push_back(i);
    }
    if (changed.size() > 1 && !statement.has(Trait::kSeeded)) reset(changed);
    for (const size_t i : changed) reset({i});
    ++count;
  });
  return edits;
}

Edits plain_ops(const Program& program, Device device) {
  Edits edits;
  const TensorsByName types = first_types(program, device);
  Program copy = program;
  const std::vector<Place> all = places(copy);
  for (size_t index = 0; index < all.size(); ++index) {
    const Statement& statement = all[index].statement();

    if (statement.op->form != Form::kTensorOp) continue;
    const Value::List operands = statement.args[0].items();
    if (operands.empty() || !operands[0].is<Ref>() || !types.contains(operands[0].name())) continue;
    // Each replacement op has one result, so only the original op's first result keeps its name. If
    // the program uses one of the other results, the statements that use it are lost.
    std::vector<Name> results = statement.results;
    if (results.size() > 1) results.resize(1);
    for (Statement plain : plain_alternatives(statement, operands[0].as<Ref>())) {
      plain.results = results;
      if (plain.op == statement.op) break;
      edits.emplace_back([=](Program& p) { places(p)[index].statement() = plain; });
    }
    // An op that autocast runs in half precision, such as a convolution, is also replaced by
    // `matmul`. That needs a new square weight, because the op's own weight has the wrong shape for
    // `matmul`.
    const Tensor& x = types.at(operands[0].name());
    if (statement.op == &op_named("matmul") || statement.op->cpu_cast != Cast::kLower) continue;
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

Edits plainest_ops(const Program& program, Device device) {
  Edits edits;
  const TensorsByName types = first_types(program, device);
  for_each_place_backwards(program, [&](size_t index, const Place& place) {
    const Statement& statement = place.statement();
    if (statement.op->form != Form::kTensorOp || is_plain(*statement.op)) return;
    std::vector<Name> operands;
    for_each_use(statement, [&](const Name& used) { operands.push_back(used); });
    if (operands.empty() || !types.contains(operands[0])) return;
    const Ref x{operands[0]};
    const bool is_binary = operands.size() > 1;
    const Value other = is_binary ? Value(Ref{operands[1]}) : Value(2);
    const Block plain = statement.has(Trait::kInPlace) ? Block{make("mul_", {x, other})}
                        : is_binary ? Block{make("add", {x, other}), make("mul", {x, 2})}
                                    : Block{make("mul", {x, 2}), make("sum", {x})};
    for (Statement replacement : plain) {
      if (!statement.results.empty()) replacement.results = {statement.results[0]};
      edits.push_back(
          edit_at(index, [=](Program&, const Place& old) { old.statement() = replacement; }));
    }
  });
  return edits;
}

Edits drop_settings(const Program& program, Device /*device*/) {
  const auto is_setting = [](const Statement& each) { return each.has(Trait::kSetting); };
  Edits edits{[=](Program& p) { std::erase_if(p.declarations, is_setting); }};
  const Block settings = filter(program.declarations, is_setting);
  for (const Statement& kept : settings.size() > 2 ? settings : Block{}) {
    edits.emplace_back([=](Program& p) {
      std::erase_if(p.declarations,
                    [&](const Statement& each) { return is_setting(each) && each != kept; });
    });
  }
  return edits;
}

}  // namespace gradiff
