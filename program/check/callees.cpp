#include "program/check/callees.h"

namespace gradiff {

Context as_callback(const Checker& checker, Context context) {
  context.in_callback = true;
  context.first_writable = checker.facts().graph.next_storage();
  return context;
}

Context callee_context(const Checker& checker, const Function& function) {
  Context context = checker.context();
  for (const Statement& wrapper : function.wrappers) {
    if (wrapper.op->wrapper.enter) wrapper.op->wrapper.enter(context, wrapper, function, checker);
  }
  return context;
}

Context pure_context(const Checker& checker) {
  Context context = as_callback(checker, checker.context());
  context.is_pure = true;
  return context;
}

std::vector<Tensor> invoke_on(Checker& checker, const Value& name,
                              const std::vector<Tensor>& arguments, const Context& context) {
  const Function& function = checker.function(name.name());
  require(function.wrappers.size() == (function.has(Trait::kCompiles) ? 1 : 0),
          "a function with no wrapper but compile");
  Bindings bound;
  for (const Tensor& argument : arguments) bound.emplace_back(checker.add(argument));
  const Bindings results = checker.invoke(function, bound, context);
  std::vector<Tensor> tensors = tensors_among(checker, results);
  require(!results.empty() && tensors.size() == results.size(), "a function that returns tensors");
  return tensors;
}

Tensor invoke_for_one(Checker& checker, const Value& name, const std::vector<Tensor>& arguments,
                      const Context& context) {
  const std::vector<Tensor> results = invoke_on(checker, name, arguments, context);
  require(results.size() == 1, "a function that returns one tensor");
  return results[0];
}

void define_read_only(Checker& checker, const Statement& statement, std::vector<Tensor> results) {
  Bindings bound;
  for (Tensor& result : results) {
    result.read_only = true;
    result.contiguous = false;
    bound.emplace_back(checker.add(std::move(result)));
  }
  checker.define_results(statement, bound);
}

Context backward_context(const Checker& checker) {
  Context context;
  context.grad = false;
  context.in_callback = true;
  context.depth = checker.context().depth;
  context.autocast_dtype = checker.context().autocast_dtype;
  return context;
}

std::vector<Tensor> tensors_among(const Checker& checker, const Bindings& bindings) {
  std::vector<Tensor> tensors;
  for (const Binding& binding : bindings) {
    if (const auto* id = std::get_if<TensorId>(&binding)) tensors.push_back(checker.facts()[*id]);
  }
  return tensors;
}

Bindings attach_node(Checker& checker, const Bindings& arguments, const Bindings& results,
                     GradGraph::Node node) {
  for (const Tensor& argument : tensors_among(checker, arguments)) {
    if (argument.node) node.parents.push_back(*argument.node);
  }
  const bool recorded = !node.parents.empty() && checker.context().records_grad();
  const auto id =
      recorded ? std::optional(checker.facts().graph.add(std::move(node))) : std::nullopt;
  Bindings outputs;
  for (Tensor result : tensors_among(checker, results)) {
    result.read_only = true;
    if (id && is_differentiable(result.dtype)) {
      result.node = id;
      result.leaf = false;
    }
    outputs.emplace_back(checker.add(std::move(result)));
  }
  require(outputs.size() == results.size(), "a function that returns only tensors");
  return outputs;
}

Tensor gradient_of(Checker& checker, const Tensor& input) {
  Tensor gradient = checker.fresh(input.type());
  gradient.is_gradient = true;
  // Autograd promises nothing about a gradient's strides or what it shares memory with.
  gradient.contiguous = false;
  gradient.read_only = true;
  return gradient;
}

Tensor incoming_gradient(Checker& checker, const TensorType& type) {
  Tensor gradient = checker.fresh(type);
  gradient.contiguous = false;
  gradient.read_only = true;
  gradient.inference = false;
  return gradient;
}

std::vector<Binding> run_hook(Checker& checker, const Name& function, Tensor argument) {
  const Function& hook = checker.function(function);
  require(!hook.has(Trait::kCustomBackward) && !hook.has(Trait::kRecomputes),
          "a hook that is neither a custom function nor checkpointed");
  return checker.invoke(hook, {checker.add(std::move(argument))}, backward_context(checker));
}

void check_gradient_hook(Checker& checker, const Name& function, const TensorType& type) {
  const std::vector<Binding> results =
      run_hook(checker, function, incoming_gradient(checker, type));
  if (results.empty()) return;
  const auto* result = std::get_if<TensorId>(results.data());
  require(results.size() == 1 && result != nullptr && checker.facts()[*result].type() == type,
          "a hook that returns nothing, or one " + to_string(type));
}

}  // namespace gradiff
