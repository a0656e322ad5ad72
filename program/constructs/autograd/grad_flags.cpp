// The statements that read or change what autograd keeps on a tensor: `requires_grad`, its history
// and `.grad`.
#include "program/build/moves.h"
#include "program/check/callees.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

constexpr Feature kGradFlags{.name = "grad_flags",
                             .share = 0.1,
                             .description = "retain_grad, detach_ and requires_grad_",
                             .is_native = true,
                             .tests_no_kernels = true};

Tensor& subject(Checker& checker, const Statement& statement) {
  return checker.tensor(statement["x"].name());
}

void set_requires_grad(Checker& checker, const Statement& statement, const Args& args) {
  Tensor& tensor = subject(checker, statement);
  require(is_float(tensor.dtype), "a floating tensor");
  checker.avoid(!tensor.leaf || tensor.view || tensor.inference, "a tensor that is no plain leaf");
  checker.avoid(checker.context().in_callback || checker.context().fullgraph,
                "changing a flag here");
  if (!args.flag("mode")) {
    tensor.node.reset();
  } else if (!tensor.node) {
    tensor.node = checker.facts().graph.add({});
  }
  // Setting `retains_grad` makes both runs report this tensor's `.grad`. The tensor may hold a
  // gradient even if it no longer requires grad when the program ends.
  tensor.retains_grad = true;
}

void detach_in_place(Checker& checker, const Statement& statement, const Args& args) {
  checker.avoid(args.x().view || args.x().retains_grad || checker.context().in_callback,
                "detaching this in place");
  Tensor& tensor = subject(checker, statement);
  tensor.node.reset();
  tensor.leaf = true;
}

void retain_grad(Checker& checker, const Statement& statement, const Args& args) {
  checker.avoid(!args.x().requires_grad() || checker.context().fullgraph, "retain_grad here");
  subject(checker, statement).retains_grad = true;
}

void read_grad(Checker& checker, const Statement& statement, const Args& args) {
  Tensor gradient = gradient_of(checker, args.x());
  gradient.maybe_none = !args.x().has_grad;
  checker.define_results(statement, {checker.add(std::move(gradient))});
}

// Emits a statement that changes the tensor's autograd state: `retain_grad` or `detach_` for an
// intermediate, and `zero_grad` or `requires_grad_` for a leaf.
void change_flag_of(Builder& b, const Ref& tensor) {
  const Tensor& state = b[tensor.name];
  if (!state.leaf) {
    b.emit(make(b.rng().pick({"retain_grad", "detach_"}), {tensor}));
  } else if (state.has_grad && b.rng().chance(0.4)) {
    b.emit(make("zero_grad", {tensor}));
  } else {
    b.emit(make("requires_grad_", {tensor, !state.requires_grad()}));
  }
}

// Computes a new intermediate tensor and applies statements such as `detach_` or `retain_grad` to
// it. Using a new tensor leaves the gradients of the earlier tensors intact.
void change_flags_of_intermediate(Builder& b) {
  const Ref source = b.any([](const Tensor& t) { return t.requires_grad(); });
  b.cursor() = source.name;
  const Ref tensor = grow_pointwise(b, 1);
  require(tensor != source, "a new tensor");
  for (int count = b.rng().pick({1, 1, 2}); count > 0; --count) change_flag_of(b, tensor);
  if (b.rng().chance(0.7)) b.attempt([&] { branch_on(b, tensor); }, 2);
}

void change_flag_of_leaf(Builder& b) {
  change_flag_of(
      b, choose_subject(b, [](const Tensor& t) { return t.leaf && !t.view && is_float(t.dtype); }));
}

void retain_grad_of_intermediate(Builder& b) {
  b.emit(make("retain_grad",
              {choose_subject(b, [](const Tensor& t) { return t.requires_grad() && !t.leaf; })}));
}

}  // namespace

void declare_grad_flags(Table& t) {
  t.group("autograd", Form::kAction);
  const Domain tensor{Kind::kTensor};
  t.method("requires_grad_").arg("x", tensor).arg("mode", {Kind::kFlag}).does(set_requires_grad);
  t.method("detach_").arg("x", tensor).does(detach_in_place);
  t.method("retain_grad").arg("x", tensor).does(retain_grad);
  t.add("zero_grad", "{x}.grad = None")
      .arg("x", tensor)
      .does([](Checker& c, const Statement& s, const Args&) { subject(c, s).has_grad = false; });
  t.add("grad_of", "{x}.grad").arg("x", tensor).does(read_grad).has_one_result();

  t.generate(Slot::kBeforeOp, kGradFlags, 0.15, change_flags_of_intermediate);
  t.generate(Slot::kBeforeOp, kGradFlags, 0.05, retain_grad_of_intermediate);
  t.generate(Slot::kAfterCall, kGradFlags, 0.5, retain_grad_of_intermediate);
  t.generate(Slot::kBetweenCalls, kRepeatCall, 0.2, change_flag_of_leaf);
}

}  // namespace gradiff
