#include "program/check/callees.h"

namespace gradiff {

Context managed_context(const Checker& checker, Context context) {
  context.managed = true;
  context.first_writable = checker.facts().graph.next_storage();
  return context;
}

Context callee_context(const Checker& checker, const Function& function) {
  Context context = checker.context();
  if (const Statement* compile = function.wrapper("compile")) {
    context.fullgraph = context.fullgraph || compile->flag("fullgraph");
    context.compiled_autograd = context.compiled_autograd || checker.facts().compiled_autograd_flag;
    if (context.compiled.empty()) {
      context.compiled = function.name;
      context.around_compiled = context.autocast();
    }
  }
  return function.wrapper("checkpoint") == nullptr ? context : managed_context(checker, context);
}

Context callback_context(const Checker& checker) {
  Context context;
  context.grad = false;
  context.managed = true;
  context.depth = checker.context().depth;
  context.autocast_dtype = checker.context().autocast_dtype;
  return context;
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
  require(hook.wrapper("autograd") == nullptr && hook.wrapper("checkpoint") == nullptr,
          "a hook that is neither a custom function nor checkpointed");
  return checker.invoke(hook, {checker.add(std::move(argument))}, callback_context(checker));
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
