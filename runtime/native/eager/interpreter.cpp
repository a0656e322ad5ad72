#include "runtime/native/eager/interpreter.h"

#include "program/ir/edit.h"
#include "runtime/native/ops/definitions.h"
#include "support/containers.h"

namespace gradiff::native {
namespace {

const Bound* find_in(const Frame& frame, const Name& name) {
  for (auto entry = frame.rbegin(); entry != frame.rend(); ++entry) {
    if (*entry->first == name) return &entry->second;
  }
  return nullptr;
}

Var existing(const Bound& bound) {
  const Var var = std::get<Var>(bound);
  if (var.tape == nullptr) throw Unsupported("a use of None");
  return var;
}

void enter(Modes& modes, const Statement& scope) {
  if (scope.is("autocast")) {
    modes.autocast_on = scope["dtype"] != "off";
    modes.autocast_dtype = find_dtype(scope["dtype"].word()).value_or(modes.autocast_dtype);
    if (!scope["cache_enabled"].is_none()) modes.cache_weights = scope.flag("cache_enabled");
  } else if (scope.is("no_grad") || scope.is("enable_grad")) {
    modes.grad = scope.is("enable_grad");
  } else if (scope.is("set_grad_enabled")) {
    modes.grad = scope.flag("mode");
  } else if (scope.is("inference_mode")) {
    modes.inference = scope.flag("mode");
    modes.grad = !modes.inference;
  } else if (!scope.is("compiled_autograd")) {
    throw Unsupported(scope.op->name);
  }
}

// The cells that the root's gradient reaches with no arithmetic on the way.
std::vector<int> reached_unchanged(const Sweep& sweep) {
  std::vector<int> cells{sweep.cells[0]};
  for (const Record* record : sweep.records) {
    const Call* call = std::get_if<Call>(&record->step);
    const auto* derivative = std::get_if<Derivative>(&record->step);
    const bool passes_it_on = call != nullptr
                                  ? contains(std::array{"clone", "sum", "add"}, aten_name(*call))
                                  : derivative != nullptr && derivative->is_identity;
    if (!passes_it_on || !contains(cells, record->first_output)) continue;
    cells.insert(cells.end(), record->edges.begin(), record->edges.end());
  }
  return cells;
}

}  // namespace

void Interpreter::run(std::span<const Statement> statements) {
  for (const Statement& statement : statements) execute(statement);
}

void Interpreter::in_frame(Frame& locals, const std::function<void()>& work) {
  Frame* outer = std::exchange(locals_, &locals);
  work();
  locals_ = outer;
}

const Bound& Interpreter::lookup(const Name& name) const {
  const Bound* local = locals_ == nullptr ? nullptr : find_in(*locals_, name);
  return local != nullptr ? *local : global(name);
}

const Bound& Interpreter::global(const Name& name) const {
  if (const Bound* found = find_in(globals_, name)) return *found;
  throw Unsupported("a function that reads a name before it is defined");
}

Var Interpreter::tensor(const Value& name) const { return existing(lookup(name.name())); }

void Interpreter::define(const Name& name, Bound bound) {
  (locals_ == nullptr ? globals_ : *locals_).emplace_back(&name, std::move(bound));
}

void Interpreter::execute(const Statement& statement) {
  if (statement.op->form == Form::kTensorOp) return apply_op(statement);
  if (statement.op->form != Form::kScope) return act(statement);
  in_scope(statement, [&] { run(statement.body); });
}

void Interpreter::in_scope(const Statement& scope, const std::function<void()>& body) {
  const Modes outer = tape_.modes;
  enter(tape_.modes, scope);
  if (scope.is("autocast")) tape_.enter_autocast();
  body();
  if (scope.is("autocast")) tape_.leave_autocast();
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
      const Bound& bound = lookup(value.name());
      if (const Value* number = std::get_if<Value>(&bound)) {
        argument.value = number;
      } else {
        argument.tensors.push_back(existing(bound));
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
    // Such a view claims to require grad in PyTorch, unless its strides make it a copy.
    if (arguments.x().cell().requires_grad && !tape_.modes.records_grad()) {
      throw Unsupported("a view, with grad off, of a tensor that requires grad");
    }
    result.cell().view = arguments.x().cell().has_views = true;
  }
  if (!statement.results.empty()) define(statement.results[0], result);
}

void Interpreter::act(const Statement& statement) {
  if (statement.is("call")) return call(statement);
  if (statement.is("backward") || statement.is("grad")) return differentiate(statement);
  if (statement.is("hook")) return add_hook(statement);
  if (statement.is("graph_break") || statement.is("mark_dynamic")) return;
  if (!statement.op->find_param("x")) throw Unsupported(statement.op->name);
  Cell& cell = tensor(statement["x"]).cell();
  if (statement.is("retain_grad")) {
    cell.retains_grad = !cell.leaf;
  } else if (statement.is("zero_grad")) {
    cell.grad = nullptr;
  } else if (statement.is("requires_grad_") && cell.leaf) {
    // In PyTorch it would show through them.
    if (cell.has_views) throw Unsupported("requires_grad_ on a tensor with views");
    cell.requires_grad = statement.flag("mode");
  } else {
    throw Unsupported(statement.op->name);
  }
}

void Interpreter::call(const Statement& statement) {
  const Function& function = *program_.function(statement["function"].name());
  for (const Statement& wrapper : function.wrappers) {
    if (!wrapper.is("compile") && !wrapper.is("module")) throw Unsupported(wrapper.op->name);
  }
  Frame locals;
  locals.reserve(function.params.size() + function.body.size());
  for (const Value& argument : statement["arguments"].as<Value::List>()) {
    locals.emplace_back(&function.params[locals.size()],
                        argument.is<Ref>() ? lookup(argument.name()) : Bound(argument));
  }
  std::vector<Bound> results;
  in_frame(locals, [&] {
    run_body(function);
    for (const Name& name : function.returns) results.push_back(lookup(name));
  });
  for (size_t i = 0; i < statement.results.size(); ++i) define(statement.results[i], results[i]);
}

void Interpreter::differentiate(const Statement& statement) {
  if (statement.flag("create_graph")) throw Unsupported("create_graph");
  const Var root = tensor(statement["x"]);
  if (!root.cell().requires_grad) throw Unsupported("a backward from what does not require grad");
  const std::vector<Var> targets =
      map_to_vector(statement["inputs"].items(), [&](const Value& name) { return tensor(name); });
  const Var seed = statement["gradient"].is_none() ? ramp(tape_, *root.cell().value, 1)
                                                   : tensor(statement["gradient"]);
  const bool accumulates = statement.is("backward");
  for (const Var target : targets) target.cell().retains_grad |= accumulates && !target.cell().leaf;

  const Sweep sweep = tape_.plan({&root, 1}, targets);
  const std::vector<Term> gradients = run_sweep(statement, sweep, seed.cell().value);
  const std::vector<int> borrowers =
      statement["gradient"].is_none() ? std::vector<int>{} : reached_unchanged(sweep);
  for (size_t i = 0; i < gradients.size(); ++i) {
    Cell& cell = tape_[sweep.sinks[i]];
    if (!gradients[i] || !(cell.retains_grad || accumulates)) continue;
    if (cell.grad && cell.grad_may_be_borrowed)
      throw Unsupported("an accumulation that PyTorch may write into the caller's cotangent");
    cell.grad_may_be_borrowed = !cell.grad && cell.leaf && contains(borrowers, sweep.sinks[i]);
    cell.grad = tape_.executor().accumulate(cell.grad, gradients[i]);
  }
  // In PyTorch a result may be the cotangent itself, or a view of it.
  for (size_t i = 0; i < statement.results.size(); ++i) {
    const size_t sink = std::ranges::find(sweep.sinks, targets[i].id) - sweep.sinks.begin();
    const bool exists = sink < gradients.size() && gradients[sink];
    define(statement.results[i],
           exists ? tape_.add({.value = gradients[sink], .has_views = true}) : Var{});
  }
}

std::vector<Term> Interpreter::run_sweep(const Statement& /*statement*/, const Sweep& sweep,
                                         const Term& seed) {
  SweepRunner runner{tape_.executor(), tape_.modes.autocast()};
  runner.run_hook = [&](const Hook& hook, const Term& g) { return run_hook(hook, g, runner); };
  return tape_.run(sweep, {&seed, 1}, runner);
}

void Interpreter::add_hook(const Statement& statement) {
  Hook hook{program_.function(statement["function"].name())};
  std::vector<Name> names;
  collect_globals(program_, *hook.function, names);
  for (const Name& name : names) {
    if (!std::holds_alternative<Var>(global(name))) throw Unsupported("a hook that reads a number");
    hook.captured.emplace_back(name, existing(global(name)).cell().value);
  }
  tensor(statement["x"]).cell().hooks.push_back(std::move(hook));
}

Term Interpreter::run_hook(const Hook& hook, const Term& gradient,
                           const SweepRunner& runner) const {
  Tape scratch(runner.executor, tape_.device());
  scratch.modes = tape_.modes;
  scratch.modes.grad = false;
  Frame globals;
  for (const auto& [name, value] : hook.captured) {
    globals.emplace_back(&name, scratch.add({runner.lift ? runner.lift(value) : value}));
  }
  const Function& function = *hook.function;
  Frame locals{{&function.params.at(0), scratch.add({gradient})}};
  Interpreter inner(program_, scratch, std::move(globals));
  Term result = gradient;
  inner.in_frame(locals, [&] {
    inner.run(function.body);
    if (!function.returns.empty())
      result = existing(inner.lookup(function.returns[0])).cell().value;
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
