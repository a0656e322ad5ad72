#include "runtime/native/eager/interpreter.h"

#include "program/ir/edit.h"
#include "runtime/native/constructs/definitions.h"
#include "runtime/native/ops/definitions.h"
#include "support/containers.h"

namespace gradiff::native {
namespace {

const Object* find_in(const Frame& frame, const Name& name) {
  for (auto entry = frame.rbegin(); entry != frame.rend(); ++entry) {
    if (*entry->first == name) return &entry->second;
  }
  return nullptr;
}

}  // namespace

Var as_tensor(const Object& object) {
  const Var var = std::get<Var>(object);
  if (var.tape == nullptr) throw Unsupported("a use of None");
  return var;
}

void Interpreter::run(std::span<const Statement> statements) {
  for (const Statement& statement : statements) execute(statement);
}

void Interpreter::in_frame(Frame& locals, const std::function<void()>& work) {
  Frame* outer = std::exchange(locals_, &locals);
  work();
  locals_ = outer;
}

const Object& Interpreter::lookup(const Name& name) const {
  const Object* local = locals_ == nullptr ? nullptr : find_in(*locals_, name);
  return local != nullptr ? *local : global(name);
}

const Object& Interpreter::global(const Name& name) const {
  if (const Object* found = find_in(globals_, name)) return *found;
  throw Unsupported("a function that reads a name before it is defined");
}

Var Interpreter::tensor(const Value& name) const { return as_tensor(lookup(name.name())); }

void Interpreter::define(const Name& name, Object object) {
  (locals_ == nullptr ? globals_ : *locals_).emplace_back(&name, std::move(object));
}

void Interpreter::execute(const Statement& statement) {
  if (statement.op->form == Form::kTensorOp) return apply_op(statement);
  if (statement.op->form == Form::kScope) return in_scope(statement, [&] { run(statement.body); });
  const Construct& action = constructs().at(*statement.op);
  if (action.run != nullptr) action.run(*this, statement);
}

void Interpreter::in_scope(const Statement& scope, const std::function<void()>& body) {
  const Construct& construct = constructs().at(*scope.op);
  const Modes outer = tape_.modes;
  if (construct.enter != nullptr) construct.enter(tape_, scope);
  body();
  if (construct.leave != nullptr) construct.leave(tape_);
  tape_.modes = outer;
}

void Interpreter::apply_op(const Statement& statement) {
  const Op& op = *statement.op;
  const Definition* definition = definitions().find(op);
  if (definition == nullptr) throw Unsupported(op.name);
  Arguments::All all;
  for (const Value& value : statement.args) {
    Arguments::Argument& argument = all.emplace_back(Arguments::Argument{&value});
    if (value.is<Ref>()) {
      const Object& object = lookup(value.name());
      if (const Value* number = std::get_if<Value>(&object)) {
        argument.value = number;
      } else {
        argument.tensors.push_back(as_tensor(object));
      }
    } else if (value.is<Value::List>()) {
      for (const Value& item : value.as<Value::List>()) {
        if (item.is<Ref>()) argument.tensors.push_back(tensor(item));
      }
    }
  }
  const Arguments arguments(op, tape_, std::move(all));
  const Var result = (*definition)(arguments);
  if (op.group == "views" && result != arguments.x()) {
    // In PyTorch, an op such as `reshape` with grad off gives a result that requires grad if it is
    // a view, but not if the operand's strides force a copy. The native engines do not track
    // strides, so they cannot tell which would happen, and skip the program.
    if (arguments.x().impl().requires_grad && !tape_.modes.records_grad()) {
      throw Unsupported("a view, with grad off, of a tensor that requires grad");
    }
    result.impl().view = arguments.x().impl().has_views = true;
  }
  if (!statement.results.empty()) define(statement.results[0], result);
}

std::vector<RawTensor> Interpreter::run_backward(const BackwardPlan& plan, const RawTensor& seed) {
  BackwardRunner runner{tape_.executor(), tape_.modes.autocast()};
  runner.run_hook = [&](const Hook& hook, const RawTensor& g) { return run_hook(hook, g, runner); };
  return tape_.run(plan, {&seed, 1}, runner);
}

RawTensor Interpreter::run_hook(const Hook& hook, const RawTensor& gradient,
                                const BackwardRunner& runner) const {
  Tape scratch(runner.executor, tape_.device());
  scratch.modes = tape_.modes;
  scratch.modes.grad = false;
  Frame globals;
  for (const auto& [name, value] : hook.captured) {
    globals.emplace_back(&name,
                         scratch.add({runner.to_executor ? runner.to_executor(value) : value}));
  }
  const Function& function = *hook.function;
  Frame locals{{&function.params.at(0), scratch.add({gradient})}};
  Interpreter inner(program_, scratch, std::move(globals));
  RawTensor result = gradient;
  inner.in_frame(locals, [&] {
    inner.run(function.body);
    if (!function.returns.empty())
      result = as_tensor(inner.lookup(function.returns[0])).impl().value;
  });
  if (result->dtype != gradient->dtype) throw Unsupported("a hook that changes the dtype");
  return result;
}

void collect_globals(const Program& program, const Function& function, std::vector<Name>& names) {
  for (const Name& name : names_reached(program, function)) {
    if (program.function(name) == nullptr) append_unique(names, name);
  }
}

}  // namespace gradiff::native
