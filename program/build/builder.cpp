#include "program/build/builder.h"

#include <algorithm>

#include "support/containers.h"

namespace gradiff {
namespace {

constexpr int kDrawsPerOp = 6;

// Counts the statement's results, whose number depends on the arguments for an op such as `chunk`.
size_t result_count(const Statement& statement, const Checker& checker) {
  const Op& op = *statement.op;
  if (op.result_count) return op.result_count(statement, checker);
  if (op.form != Form::kTensorOp || op.has(Trait::kInPlace)) return 0;
  Checker trial = checker;
  trial.run(statement);
  return trial.facts().tensors.size() - checker.facts().tensors.size();
}

}  // namespace

Builder::Builder(Program& program, Checker checker, Block& block, const Profile& profile, Rng& rng)
    : program_(program),
      profile_(profile),
      rng_(rng),
      names_(program),
      state_{std::move(checker), &block} {
  const std::vector<Name> tensors = pool([](const Tensor&) { return true; });
  if (!tensors.empty()) state_.cursor = tensors.back();
}

bool Builder::attempt(const std::function<void()>& step, int tries) {
  const State saved = state_;
  const size_t statements = saved.block->size();
  const size_t declarations = program_.declarations.size();
  const size_t functions = program_.functions.size();
  for (; tries > 0; --tries) {
    try {
      step();
      return true;
    } catch (const RuleError&) {
    } catch (const ProgramError&) {
    }
    state_ = saved;
    saved.block->resize(statements);
    program_.declarations.resize(declarations);
    program_.functions.resize(functions);
  }
  return false;
}

bool Builder::wants(const Feature& feature, double probability) {
  if (!profile_.has(feature) || !rng_.chance(probability)) return false;
  append_unique(state_.used_features, &feature);
  return true;
}

bool Builder::maybe(const Feature& feature, double probability, const std::function<void()>& step) {
  if (!profile_.has(feature) || !rng_.chance(probability)) return false;
  return attempt(step, 2) && wants(feature, 1);
}

std::vector<Name> Builder::emit(Statement statement) {
  require(!profile_.excluded_ops.contains(statement.op), "an op that is not excluded");
  if (statement.results.empty()) {
    statement.results.resize(result_count(statement, checker()));
    for (Name& result : statement.results) result = names_.next("t");
  }
  state_.checker.run(statement);
  // AOTAutograd raises if it traces a backward that needs an overwritten tensor, even if that
  // backward never runs. Such a program would never reach Inductor.
  if (profile_.for_inductor && statement.has(Trait::kInPlace) && !context().compiled.empty())
    require(!checker().facts().graph.has_overwritten_tensor(), "no write to a saved tensor");
  std::vector<Name> results = statement.results;
  if (!results.empty() && is_tensor(Ref{results[0]})) {
    require((*this)[results[0]].numel() <= profile_.most_elements, "a small result");
    if (!(*this)[results[0]].maybe_none) state_.cursor = results[0];
  }
  if (statement.op->form == Form::kTensorOp) ++state_.ops_emitted;
  state_.block->push_back(std::move(statement));
  return results;
}

Ref Builder::apply(std::string_view op, std::vector<Value> positional, Keywords options) {
  return {emit(make(op, std::move(positional), options)).at(0)};
}

Statement Builder::draw(const Op& op, const std::vector<Value>& leading) {
  return draw_around(op, [&](size_t index) {
    return index < leading.size() ? std::optional(leading[index]) : std::nullopt;
  });
}

Statement Builder::draw_around(const Op& op,
                               const std::function<std::optional<Value>(size_t)>& given) {
  Args args(op, Strictness::kStrict, checker().device());
  Statement statement{.op = &op};
  const double option_share = rng_.pick({0.0, 0.3, 0.5, 0.8});
  for (const Param& param : op.params) {
    const size_t index = statement.args.size();
    args_ = &args;
    if (std::optional<Value> value = given(index)) {
      statement.args.push_back(*std::move(value));
    } else if (param.default_value && (!param.domain.draw || !rng_.chance(option_share))) {
      statement.args.push_back(*param.default_value);
    } else {
      require(bool(param.domain.draw), "an argument that can be drawn");
      statement.args.push_back(param.domain.draw(*this));
    }
    args.push(checker().resolve(param, statement.args.back()));
    if (index > 0 || !op.first) continue;
    // Checks the first operand as soon as it is drawn, because the code that draws the later
    // arguments relies on its rank and divides by its sizes.
    require(op.first->ranks.has(args.x().rank()), "another rank");
    require(op.has(Trait::kTakesEmpty) || args.x().numel() > 0, "a tensor with elements");
  }
  return statement;
}

const Op& Builder::emit_any(const std::function<bool(const Op&)>& accept,
                            const std::vector<Value>& leading) {
  const Name& subject = leading.empty() ? state_.cursor : leading[0].name();
  const bool opens_autocast = context().autocast_on && block().empty();
  std::vector<double> weights = profile_.op_weights;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Op& op = *all_ops()[i];
    if (weights[i] == 0 || !accept(op)) {
      weights[i] = 0;
    } else if (op.first && checker().find(subject) != nullptr) {
      const Tensor& tensor = (*this)[subject];
      // An op that does not accept this tensor's rank or dtype needs a reshape or a cast first, so
      // it is drawn less often. It is never drawn if the caller requires this very tensor.
      const bool fits = op.first->ranks.has(tensor.rank()) && op.first->dtypes.has(tensor.dtype);
      if (!fits) weights[i] *= leading.empty() ? 0.3 : 0;
    }
    // At the start of an autocast scope, favour the ops whose dtype autocast changes. Without such
    // an op, the scope would test little.
    if (opens_autocast && op.cast_on(checker().device()) != Cast::kKeep) weights[i] *= 10;
  }
  require(std::ranges::any_of(weights, [](double weight) { return weight > 0; }), "an op to draw");
  const Op& op = *all_ops()[rng_.weighted(weights)];
  require(attempt([&] { emit(draw(op, leading)); }, kDrawsPerOp), "arguments that fit");
  return op;
}

void Builder::in_scope(Statement scope, const std::function<void()>& fill) {
  Context outer = state_.checker.enter(scope);
  Block* outer_block = std::exchange(state_.block, &scope.body);
  fill();
  require(!scope.body.empty(), "something in the scope");
  state_.block = outer_block;
  state_.checker.set_context(std::move(outer));
  state_.block->push_back(std::move(scope));
}

Block Builder::detached(const Context& context, const std::function<void()>& fill) {
  State before = state_;
  const size_t declared = program_.declarations.size();
  Block body;
  state_.block = &body;
  state_.checker.set_context(context);
  fill();
  for (size_t i = declared; i < program_.declarations.size(); ++i) {
    const Statement& declaration = program_.declarations[i];
    before.checker.declare(declaration);
    for (const Name& name : declaration.results) {
      if (contains(state_.reserved, name)) before.reserved.push_back(name);
    }
  }
  before.ops_emitted = state_.ops_emitted;
  before.used_features = state_.used_features;
  before.choices = state_.choices;
  state_ = std::move(before);
  return body;
}

Name Builder::placeholder(const std::function<Tensor(Checker&)>& make_tensor) {
  Checker& checker = state_.checker;
  state_.cursor = names_.next("p");
  checker.define_results({.results = {state_.cursor}}, {checker.add(make_tensor(checker))});
  return state_.cursor;
}

Ref Builder::declare(Statement declaration) {
  state_.checker.declare(declaration);
  program_.declarations.push_back(std::move(declaration));
  const std::vector<Name>& results = program_.declarations.back().results;
  return {results.empty() ? "" : results[0]};
}

bool Builder::is_tensor(const Value& argument) const {
  return argument.is<Ref>() && std::holds_alternative<TensorId>(checker().binding(argument.name()));
}

std::vector<Name> Builder::pool(const std::function<bool(const Tensor&)>& accept) const {
  return filter(checker().visible_tensors(), [&](const Name& name) {
    const Tensor& tensor = (*this)[name];
    const bool is_index = tensor.index_bound > 0 && tensor.dtype == DType::kI64;
    // Autograd cannot add float8 gradients, so such a tensor must not get a second user.
    const bool is_single_use = is_float8(tensor.dtype) && tensor.requires_grad();
    return !tensor.maybe_none && !is_index && !is_single_use && !contains(state_.reserved, name) &&
           accept(tensor);
  });
}

Ref Builder::any(const std::function<bool(const Tensor&)>& accept) {
  const std::vector<Name> names = pool(accept);
  require(!names.empty(), "a tensor that fits");
  return {rng_.chance(0.4) ? names.back() : rng_.pick(names)};
}

void Builder::with_sizes(std::vector<int64_t> sizes, const std::function<void()>& fill) {
  std::swap(state_.sizes, sizes);
  fill();
  state_.sizes = std::move(sizes);
}

void Builder::hide_pool() { state_.reserved = checker().visible_tensors(); }

}  // namespace gradiff
