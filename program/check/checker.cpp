#include "program/check/checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "program/check/tensor_op.h"
#include "program/ir/autocast_policy.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

void require_depth(const Context& context) {
  if (context.depth <= limits::kNesting) return;
  throw RuleError(fmt::format("scopes and calls nest past the limit of {}", limits::kNesting));
}

}  // namespace

std::vector<uint32_t>::const_iterator Checker::Frame::position_by_name(const Name& name) const {
  return std::ranges::lower_bound(
      by_name_, name, {}, [&](uint32_t index) -> const Name& { return entries_[index].name; });
}

const Checker::Entry* Checker::Frame::find(const Name& name) const {
  const auto found = position_by_name(name);
  return found != by_name_.end() && entries_[*found].name == name ? &entries_[*found] : nullptr;
}

void Checker::Frame::add(Entry entry) {
  by_name_.insert(position_by_name(entry.name), static_cast<uint32_t>(entries_.size()));
  entries_.push_back(std::move(entry));
}

void Checker::Frame::hide_from(size_t first) {
  for (size_t i = first; i < entries_.size(); ++i) entries_[i].visible = false;
}

Checker::Checker(const Program& program, Device device, Strictness strictness)
    : program_(&program), device_(device), strictness_(strictness) {
  context_.autocast_dtype = default_autocast_dtype(device);
}

void Checker::observe(Observer before, Observer after) {
  before_ = std::move(before);
  after_ = std::move(after);
}

void Checker::run(const Statement& statement) {
  if (before_) before_(statement, *this);
  try {
    execute(statement);
  } catch (const RuleError& error) {
    const Name& subject =
        statement.has(Trait::kCall) ? statement["function"].name() : op_name(statement);
    throw ProgramError(subject + ": " + error.what(), statement.location, &statement);
  }
  if (after_) after_(statement, *this);
}

void Checker::run(const Block& block) {
  for (const Statement& statement : block) run(statement);
}

void Checker::run_program() {
  run(program_->declarations);
  run(program_->main);
}

void Checker::declare(const Statement& declaration) {
  Context inner = std::exchange(context_, {});
  std::vector<Frame> frames = std::exchange(frames_, {});
  run(declaration);
  context_ = std::move(inner);
  frames_ = std::move(frames);
}

void Checker::avoid_side_effect(const Op& op) const {
  const bool is_pure = op.form == Form::kTensorOp
                           ? !op.has(Trait::kInPlace) && !op.has(Trait::kRandom)
                           : op.has(Trait::kPure);
  avoid(context_.is_pure && !is_pure, "a side effect in a transformed function");
  avoid(context_.has_tangents && op.has(Trait::kNoForwardAD), "an op without forward mode");
}

void Checker::execute(const Statement& statement) {
  if (++executed_ > limits::kExecutedStatements) {
    throw RuleError(fmt::format("the program runs more than the limit of {} statements",
                                limits::kExecutedStatements));
  }
  const Op& op = *statement.op;
  if (op.form == Form::kScope) return run_scope(statement);
  avoid_side_effect(op);
  const Args args = resolve(statement);
  const size_t names_before = frame().size();
  if (op.form == Form::kTensorOp) apply_tensor_op(*this, statement, args);
  if (op.effect) op.effect(*this, statement, args);
  require(frame().size() == names_before + statement.results.size(), "no result to be named");
}

void Checker::run_scope(const Statement& scope) {
  const size_t names_before = frame().size();
  Context outer = enter(scope);
  run(scope.body);
  context_ = std::move(outer);
  // If a `try` scope catches an error, the rest of its body is skipped. So the names that the body
  // defines may not exist, and are hidden from later statements.
  if (scope.has(Trait::kCatchesErrors)) frame().hide_from(names_before);
}

Context Checker::enter(const Statement& scope) {
  avoid_side_effect(*scope.op);
  Context inner = context_;
  ++inner.depth;
  require_depth(inner);
  scope.op->enter(inner, resolve(scope), *this);
  return std::exchange(context_, std::move(inner));
}

std::vector<Binding> Checker::invoke(const Function& function,
                                     const std::vector<Binding>& arguments, Context context) {
  if (arguments.size() != function.params.size()) {
    throw RuleError(fmt::format("expected {} for {}, not {}",
                                counted(function.params.size(), "argument"), function.name,
                                arguments.size()));
  }
  ++context.depth;
  require_depth(context);
  append_unique(facts_.called_functions, function.name);
  Context outer = std::exchange(context_, std::move(context));
  frames_.emplace_back();
  for (size_t i = 0; i < arguments.size(); ++i) define(function.params[i], arguments[i]);
  run(function.body);
  auto results = map_to_vector(function.returns, [&](const Name& name) { return binding(name); });
  frames_.pop_back();
  context_ = std::move(outer);
  return results;
}

Args Checker::resolve(const Statement& statement) const {
  Args args(*statement.op, strictness_, device_);
  args.errors_are_caught = context_.catches_errors;
  for (size_t i = 0; i < statement.args.size(); ++i) {
    args.push(resolve(statement.op->params[i], statement.args[i]));
  }
  return args;
}

Args::Argument Checker::resolve(const Param& param, const Value& value) const {
  Args::Argument argument{value, {}};
  const Kind kind = param.domain.kind;
  if (kind == Kind::kName) return argument;
  if (value.is<Value::List>()) {
    for (const Value& item : value.as<Value::List>()) {
      append(argument.tensors, resolve(param, item).tensors);
    }
  }
  if (!value.is<Ref>()) return argument;

  const bool takes_tensor = kind != Kind::kNumber && kind != Kind::kInteger;
  const bool takes_number = kind != Kind::kTensor && kind != Kind::kTensors;
  const Value* number = std::get_if<Value>(&binding(value.name()));
  if (takes_tensor && (number == nullptr || !takes_number)) {
    argument.tensors.push_back(tensor(value.name()));
  } else if (number != nullptr && (kind != Kind::kInteger || number->is<int64_t>())) {
    if (kind == Kind::kInteger && std::abs(number->number()) > limits::kAttribute) {
      throw RuleError(fmt::format("expected '{}' to be within the limit of {}", value.name(),
                                  limits::kAttribute));
    }
    argument.value = *number;
  } else {
    throw RuleError(fmt::format("expected '{}' to be {}", value.name(),
                                kind == Kind::kInteger ? "an integer" : "a number"));
  }
  return argument;
}

bool Checker::is_local(const Name& name) const {
  return in_function() && frames_.back().find(name) != nullptr;
}

const Binding* Checker::find(const Name& name) const {
  const Entry* entry = in_function() ? frames_.back().find(name) : nullptr;
  if (entry == nullptr) entry = globals_.find(name);
  return entry != nullptr && entry->visible ? &entry->binding : nullptr;
}

const Binding& Checker::binding(const Name& name) const {
  if (const Binding* found = find(name)) return *found;
  throw RuleError(fmt::format("expected a name that is defined here, not '{}'{}", name,
                              suggestion(name, visible_tensors())));
}

TensorId Checker::tensor_id(const Name& name) const {
  if (const auto* id = std::get_if<TensorId>(&binding(name))) return *id;
  throw RuleError(fmt::format("expected '{}' to be a tensor", name));
}

const Function& Checker::function(const Name& name) const {
  if (const Function* found = program_->function(name)) return *found;
  throw RuleError(fmt::format("expected '{}' to be a function", name));
}

template <class Id>
std::vector<Name> Checker::visible() const {
  std::vector<Name> names;
  const auto collect = [&](const Frame& frame, bool global) {
    for (const Entry& entry : frame.entries()) {
      const bool hidden = !entry.visible || (global && is_local(entry.name));
      if (!hidden && std::holds_alternative<Id>(entry.binding)) names.push_back(entry.name);
    }
  };
  collect(globals_, true);
  if (in_function()) collect(frames_.back(), false);
  return names;
}

std::vector<Name> Checker::visible_tensors() const { return visible<TensorId>(); }

std::vector<Name> Checker::visible_autocast_objects() const { return visible<AutocastObjectId>(); }

std::vector<Name> Checker::visible_objects(const Op* maker) const {
  return filter(visible<ObjectId>(), [&](const Name& name) {
    const auto id = static_cast<size_t>(std::get<ObjectId>(binding(name)));
    return maker == nullptr || facts_.objects[id].maker == maker;
  });
}

const Object& Checker::object(const Name& name, const Op& maker) const {
  const auto* id = std::get_if<ObjectId>(&binding(name));
  if (id != nullptr && facts_.objects[static_cast<size_t>(*id)].maker == &maker)
    return facts_.objects[static_cast<size_t>(*id)];
  throw RuleError(fmt::format("expected '{}' to be a result of {}", name, maker.name));
}

Object& Checker::object(const Name& name, const Op& maker) {
  return const_cast<Object&>(std::as_const(*this).object(name, maker));
}

void Checker::define_object(const Statement& statement, std::string sort,
                            std::vector<Binding> items) {
  require(statement.results.size() == 1, "one name before '='");
  facts_.objects.push_back({statement.op, std::move(sort), statement.results[0], std::move(items)});
  define_results(statement, {static_cast<ObjectId>(facts_.objects.size() - 1)});
}

Tensor Checker::fresh(TensorType type) {
  if (type.rank() > limits::kRank) {
    throw RuleError(fmt::format("{} dims are past the limit of {}", type.rank(), limits::kRank));
  }
  Shape nonempty = type.shape;
  for (int64_t& size : nonempty) {
    require(size >= 0, "sizes that are not negative");
    size = std::max<int64_t>(size, 1);
  }
  if (element_count(nonempty) > limits::kTensorElements) {
    throw RuleError(fmt::format("shape {} is past the limit of {} elements in a tensor",
                                to_string(type.shape), limits::kTensorElements));
  }
  if ((elements_ += type.numel()) > limits::kProgramElements) {
    throw RuleError(fmt::format("the tensors so far are past the limit of {} elements in a program",
                                limits::kProgramElements));
  }
  Tensor tensor;
  tensor.dtype = type.dtype;
  tensor.shape = std::move(type.shape);
  tensor.storage = tensor.family = facts_.graph.new_storage();
  tensor.inference = context_.inference;
  return tensor;
}

TensorId Checker::add(Tensor tensor) {
  facts_.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(facts_.tensors.size() - 1);
}

void Checker::define_results(const Statement& statement, const std::vector<Binding>& results) {
  if (statement.results.empty()) return;
  if (statement.results.size() != results.size()) {
    throw RuleError(fmt::format("expected {} before '=', not {}", counted(results.size(), "name"),
                                statement.results.size()));
  }
  for (size_t i = 0; i < results.size(); ++i) define(statement.results[i], results[i]);
}

void Checker::define(const Name& name, Binding binding) {
  if (frame().find(name) != nullptr || program_->function(name) != nullptr) {
    throw RuleError(fmt::format("expected a new name, but '{}' is already defined", name));
  }
  frame().add({name, std::move(binding)});
}

void Checker::avoid(bool hazard, std::string_view what) const {
  if (hazard && strictness_ == Strictness::kStrict)
    throw RuleError(fmt::format("avoided {}", what));
}

Checker check(const Program& program, Device device, Strictness strictness) {
  Checker checker(program, device, strictness);
  checker.run_program();
  return checker;
}

Checker check(const Program& program) {
  try {
    return check(program, Device::kCpu, Strictness::kLenient);
  } catch (const ProgramError&) {
    if (!passes(program, Device::kCuda, Strictness::kLenient)) throw;
    return check(program, Device::kCuda, Strictness::kLenient);
  }
}

bool passes(const Program& program, Device device, Strictness strictness) {
  try {
    check(program, device, strictness);
    return true;
  } catch (const ProgramError&) {
    return false;
  }
}

}  // namespace gradiff
