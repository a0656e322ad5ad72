// Hooks that autograd calls with a tensor's gradient, or after it has accumulated that gradient.
#include "program/build/functions.h"
#include "program/build/moves.h"
#include "program/check/callees.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

constexpr Feature kTensorHook{.name = "tensor_hook",
                              .share = 0.1,
                              .description = "gradient and post-accumulate hooks",
                              .is_costly = true,
                              .is_native = true};

void register_gradient_hook(Checker& checker, const Statement& statement, const Args& args) {
  checker.avoid(!args.x().requires_grad() || checker.context().fullgraph, "a hook here");
  check_gradient_hook(checker, statement["function"].name(), args.x());
}

void register_post_accumulate_hook(Checker& checker, const Statement& statement, const Args& args) {
  checker.avoid(!args.x().requires_grad() || !args.x().leaf || checker.in_function(),
                "a hook here");
  Tensor leaf = checker.fresh(args.x().type());
  leaf.has_grad = true;
  require(run_hook(checker, statement["function"].name(), std::move(leaf)).empty(),
          "a function that returns nothing");
}

void add_tensor_hook(Builder& b) {
  const Ref tensor = b.any([](const Tensor& t) { return t.requires_grad(); });
  const TensorType type = b.type_of(tensor);
  const bool after_accumulation =
      b[tensor.name].leaf && b.context().compiled.empty() && b.rng().chance(0.4);
  Function hook = define_callback(b, backward_context(b.checker()), [&](Function& function) {
    function.params = {gradient_parameter(b, type)};
    if (!after_accumulation) function.returns = {grow_pointwise(b, 1).name};
    if (after_accumulation || b.rng().chance(0.5)) count_calls(b);
  });
  b.emit(make(after_accumulation ? "post_accumulate_hook" : "hook",
              {tensor, Ref{add_function(b, std::move(hook))}}));
}

}  // namespace

void declare_tensor_hooks(Table& t) {
  t.group("autograd", Form::kAction);
  t.add("hook", "{x}.register_hook({function})")
      .arg("x", {Kind::kTensor})
      .arg("function", {Kind::kName})
      .does(register_gradient_hook);
  t.add("post_accumulate_hook", "{x}.register_post_accumulate_grad_hook({function})")
      .arg("x", {Kind::kTensor})
      .arg("function", {Kind::kName})
      .does(register_post_accumulate_hook);

  t.generate(Slot::kBeforeOp, kTensorHook, 0.15, add_tensor_hook);
  t.generate(Slot::kAfterCall, kTensorHook, 0.5, add_tensor_hook);
}

}  // namespace gradiff
