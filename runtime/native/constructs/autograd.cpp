// How the native engines run the statements that concern autograd: backward passes, hooks, and
// changes to a tensor's `grad` or `requires_grad`.
#include <algorithm>
#include <array>
#include <vector>

#include "program/ir/edit.h"
#include "runtime/native/constructs/definitions.h"
#include "runtime/native/core/functional.h"
#include "support/containers.h"

namespace gradiff::native {
namespace {

// Returns the ids of the tensors that receive the backward pass's starting gradient unchanged, as
// through `clone` or `add`. In PyTorch, their `.grad` may share memory with that gradient.
std::vector<int> reached_unchanged(const BackwardPlan& plan) {
  std::vector<int> reached{plan.tensors[0]};
  for (const GradNode* node : plan.nodes) {
    const Call* call = std::get_if<Call>(&node->step);
    const auto* derivative = std::get_if<Derivative>(&node->step);
    const bool passes_it_on = call != nullptr
                                  ? contains(std::array{"clone", "sum", "add"}, aten_name(*call))
                                  : derivative != nullptr && derivative->is_identity;
    if (!passes_it_on || !contains(reached, node->first_output)) continue;
    reached.insert(reached.end(), node->edges.begin(), node->edges.end());
  }
  return reached;
}

// Runs a backward pass. `Tensor.backward` accumulates into the leaves' `.grad`, whereas
// `torch.autograd.grad` returns the gradients as the statement's results.
void differentiate(Interpreter& interpreter, const Statement& statement, bool accumulates) {
  if (statement.flag("create_graph")) throw Unsupported("create_graph");
  Tape& tape = interpreter.tape();
  const Var root = interpreter.tensor(statement["x"]);
  if (!root.impl().requires_grad) throw Unsupported("a backward from what does not require grad");
  const std::vector<Var> targets = map_to_vector(
      statement["inputs"].items(), [&](const Value& name) { return interpreter.tensor(name); });
  // `torch.autograd.grad` returns an intermediate's gradient from before its hooks if the pass
  // goes on to another input, and from after them otherwise. The native engines model only the
  // latter.
  const auto is_hooked_intermediate = [](Var each) {
    return !each.impl().leaf && !each.impl().hooks.empty();
  };
  if (!accumulates && targets.size() > 1 && std::ranges::any_of(targets, is_hooked_intermediate))
    throw Unsupported("grad by several inputs, of which one is an intermediate with a hook");
  const bool has_cotangent = !statement["gradient"].is_none();
  const Var seed =
      has_cotangent ? interpreter.tensor(statement["gradient"]) : ramp(tape, *root.impl().value, 1);
  for (const Var target : targets) target.impl().retains_grad |= accumulates && !target.impl().leaf;

  const BackwardPlan plan = tape.plan({&root, 1}, targets);
  const std::vector<RawTensor> gradients = interpreter.run_backward(plan, seed.impl().value);
  const std::vector<int> get_cotangent =
      has_cotangent ? reached_unchanged(plan) : std::vector<int>{};
  for (size_t i = 0; i < gradients.size(); ++i) {
    TensorImpl& sink = tape[plan.sinks[i]];
    if (!gradients[i] || !(sink.retains_grad || accumulates)) continue;
    if (sink.grad && sink.grad_may_alias_cotangent)
      throw Unsupported("an accumulation that PyTorch may write into the caller's cotangent");
    sink.grad_may_alias_cotangent =
        !sink.grad && sink.leaf && contains(get_cotangent, plan.sinks[i]);
    sink.grad = tape.executor().accumulate(sink.grad, gradients[i]);
  }
  // In PyTorch, a gradient that `torch.autograd.grad` returns may share memory with the gradient
  // that was passed in, so each result is marked as a tensor that has views.
  for (size_t i = 0; i < statement.results.size(); ++i) {
    const size_t sink = std::ranges::find(plan.sinks, targets[i].id) - plan.sinks.begin();
    const bool exists = sink < gradients.size() && gradients[sink];
    if (exists && seed.impl().requires_grad && contains(get_cotangent, targets[i].id))
      throw Unsupported("a grad that may return its cotangent, which requires grad");
    interpreter.define(statement.results[i],
                       exists ? tape.add({.value = gradients[sink], .has_views = true}) : Var{});
  }
}

bool has_intermediate_among_inputs(const Program& program, const Statement& statement) {
  return std::ranges::any_of(statement["inputs"].items(), [&](const Value& input) {
    return find_input(program, input.name()) == nullptr;
  });
}

bool always_observes(const Program& /*program*/, const Statement& /*statement*/) { return true; }

TensorImpl& operand_of(const Interpreter& interpreter, const Statement& statement) {
  return interpreter.tensor(statement["x"]).impl();
}

void register_hook(Interpreter& interpreter, const Statement& statement) {
  Hook hook{interpreter.program().function(statement["function"].name())};
  std::vector<Name> names;
  collect_globals(interpreter.program(), *hook.function, names);
  for (const Name& name : names) {
    const Object& object = interpreter.global(name);
    if (!std::holds_alternative<Var>(object)) throw Unsupported("a hook that reads a number");
    hook.captured.emplace_back(name, as_tensor(object).impl().value);
  }
  operand_of(interpreter, statement).hooks.push_back(std::move(hook));
}

void retain_grad(Interpreter& interpreter, const Statement& statement) {
  TensorImpl& tensor = operand_of(interpreter, statement);
  tensor.retains_grad = !tensor.leaf;
}

void zero_grad(Interpreter& interpreter, const Statement& statement) {
  operand_of(interpreter, statement).grad = nullptr;
}

void set_requires_grad(Interpreter& interpreter, const Statement& statement) {
  TensorImpl& tensor = operand_of(interpreter, statement);
  if (!tensor.leaf) throw Unsupported(statement.op->name);
  // In PyTorch, changing a tensor's `requires_grad` also affects its views. The native engines
  // cannot imitate that, because they implement views as copies.
  if (tensor.has_views) throw Unsupported("requires_grad_ on a tensor with views");
  tensor.requires_grad = statement.flag("mode");
}

}  // namespace

void define_autograd(Constructs& table) {
  table.add("backward",
            {.run = [](Interpreter& i, const Statement& s) { differentiate(i, s, true); },
             .observes_intermediates = has_intermediate_among_inputs,
             .compiles_backward = [](const Statement& s) { return s.flag("compiled"); }});
  table.add("grad", {.run = [](Interpreter& i, const Statement& s) { differentiate(i, s, false); },
                     .observes_intermediates = has_intermediate_among_inputs});
  table.add("hook", {.run = register_hook, .observes_intermediates = always_observes});
  table.add("retain_grad", {.run = retain_grad, .observes_intermediates = always_observes});
  table.add("zero_grad", {.run = zero_grad});
  table.add("requires_grad_", {.run = set_requires_grad});
}

}  // namespace gradiff::native
