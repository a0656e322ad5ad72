// Backward passes, hooks on tensors, and the flags that autograd keeps on a tensor.
#include <fmt/core.h>

#include "program/check/callees.h"
#include "program/check/checker.h"
#include "program/language/table.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

// Walks the graph below `x` as autograd would, and returns the nodes that get a gradient.
std::vector<NodeId> differentiate(Checker& checker, const Args& args, bool plain) {
  const Tensor& root = args.x();
  const Context& context = checker.context();
  require(args.has("gradient") || root.numel() == 1, "a gradient, since x is not a scalar");
  require_shape(args, "gradient", root.shape);
  checker.avoid(!root.requires_grad() || root.maybe_none, "a root that does not require grad");
  checker.avoid(context.inference || context.managed || context.fullgraph, "a backward here");
  if (!root.node) return {};

  Facts& facts = checker.facts();
  const bool create_graph = args.flag("create_graph");
  std::vector<NodeId> reached = facts.graph.reachable(*root.node);
  for (const NodeId id : reached) {
    GradGraph::Node& node = facts.graph[id];
    checker.avoid(!facts.graph.is_intact(node), "saved tensors that were freed or overwritten");
    checker.avoid(node.once_differentiable && create_graph, "a missing second derivative");
    checker.avoid(node.plain_backward_only && (!plain || create_graph), "a reentrant checkpoint");
    node.freed = !node.parents.empty() && !create_graph && !args.flag("retain_graph");
    if (node.op != nullptr) {
      facts.backward_steps.push_back({node.op, node.dtype, node.context, context});
    }
  }
  return reached;
}

bool is_reached(const Tensor& tensor, const std::vector<NodeId>& reached) {
  return tensor.node && contains(reached, *tensor.node);
}

void run_backward(Checker& checker, const Statement& statement, const Args& args) {
  checker.avoid(args.flag("compiled") && checker.in_function(), "a compiled lambda in a function");
  const std::vector<NodeId> reached = differentiate(checker, args, !args.has("inputs"));
  require(!args.has("inputs") || args.is_tensor("inputs"), "at least one of inputs");
  for (const Value& input : statement["inputs"].items()) {
    Tensor& tensor = checker.tensor(input.name());
    checker.avoid(!tensor.requires_grad(), "an input that does not require grad");
    tensor.retains_grad = !tensor.leaf;
    tensor.has_grad = tensor.has_grad || is_reached(tensor, reached);
  }
  for (Tensor& tensor : checker.facts().tensors) {
    const bool keeps_grad = !args.has("inputs") && (tensor.leaf || tensor.retains_grad);
    tensor.has_grad = tensor.has_grad || (keeps_grad && is_reached(tensor, reached));
  }
}

Tensor gradient_of(Checker& checker, const Tensor& input) {
  Tensor gradient = checker.fresh(input.type());
  gradient.is_gradient = true;
  // Autograd promises nothing about a gradient's strides or what it shares memory with.
  gradient.contiguous = false;
  gradient.read_only = true;
  return gradient;
}

void run_grad(Checker& checker, const Statement& statement, const Args& args) {
  require(args.is_tensor("inputs"), "at least one of inputs");
  const std::vector<NodeId> reached = differentiate(checker, args, false);
  std::vector<Binding> gradients;
  for (const Tensor& input : args.tensors("inputs")) {
    Tensor gradient = gradient_of(checker, input);
    gradient.maybe_none = !is_reached(input, reached);
    checker.avoid(!input.requires_grad(), "an input that does not require grad");
    checker.avoid(gradient.maybe_none && !args.flag("allow_unused"), "an unused input");
    if (args.flag("create_graph") && args.x().node) {
      gradient.node = checker.facts().graph.add({.parents = {*args.x().node}});
      gradient.leaf = false;
    }
    gradients.emplace_back(checker.add(std::move(gradient)));
  }
  checker.define_results(statement, gradients);
}

std::string spell_backward(const Spelling& s) {
  std::string call =
      s.fill("{x}.backward(" + std::string(s.value("gradient").is_none() ? "" : "{gradient}") +
             s.keywords({"retain_graph", "create_graph", "inputs"}) + ")");
  if (!s.flag("compiled")) return call;
  return fmt::format(
      "with torch._dynamo.config.patch(compiled_autograd=True):\n"
      "    torch.compile(lambda: {}, backend={})()",
      call, s.target().backend_in_python());
}

std::string spell_grad(const Spelling& s) {
  const std::string call = s.fill("torch.autograd.grad({x}, {inputs}") +
                           (s.value("gradient").is_none() ? "" : ", " + s["gradient"]) +
                           s.keywords({"retain_graph", "create_graph", "allow_unused"}) + ")";
  return s.value("inputs").items().size() == 1 ? call + "[0]" : call;
}

Tensor& subject(Checker& checker, const Statement& statement) {
  return checker.tensor(statement["x"].name());
}

void set_requires_grad(Checker& checker, const Statement& statement, const Args& args) {
  Tensor& tensor = subject(checker, statement);
  require(is_float(tensor.dtype), "a floating tensor");
  checker.avoid(!tensor.leaf || tensor.view || tensor.inference, "a tensor that is no plain leaf");
  checker.avoid(checker.context().managed || checker.context().fullgraph, "changing a flag here");
  if (!args.flag("mode")) {
    tensor.node.reset();
  } else if (!tensor.node) {
    tensor.node = checker.facts().graph.add({});
  }
  // Observers look at the `.grad` of whatever has required grad at some time.
  tensor.retains_grad = true;
}

void declare_tensor_flags(Table& t) {
  const Domain tensor{Kind::kTensor};
  t.method("requires_grad_").arg("x", tensor).arg("mode", {Kind::kFlag}).does(set_requires_grad);
  t.method("detach_").arg("x", tensor).does([](Checker& c, const Statement& s, const Args& a) {
    c.avoid(a.x().view || a.x().retains_grad || c.context().managed, "detaching this in place");
    subject(c, s).node.reset();
    subject(c, s).leaf = true;
  });
  t.method("retain_grad").arg("x", tensor).does([](Checker& c, const Statement& s, const Args& a) {
    c.avoid(!a.x().requires_grad() || c.context().fullgraph, "retain_grad here");
    subject(c, s).retains_grad = true;
  });
  t.add("zero_grad", "{x}.grad = None")
      .arg("x", tensor)
      .does([](Checker& c, const Statement& s, const Args&) { subject(c, s).has_grad = false; });
  t.add("grad_of", "{x}.grad")
      .arg("x", tensor)
      .does([](Checker& c, const Statement& s, const Args& a) {
        Tensor gradient = gradient_of(c, a.x());
        gradient.maybe_none = !a.x().has_grad;
        c.define_results(s, {c.add(std::move(gradient))});
      });
}

void declare_tensor_hooks(Table& t) {
  t.add("hook", "{x}.register_hook({function})")
      .arg("x", {Kind::kTensor})
      .arg("function", {Kind::kName})
      .does([](Checker& c, const Statement& s, const Args& a) {
        c.avoid(!a.x().requires_grad() || c.context().fullgraph, "a hook here");
        check_gradient_hook(c, s["function"].name(), a.x());
      });
  t.add("post_accumulate_hook", "{x}.register_post_accumulate_grad_hook({function})")
      .arg("x", {Kind::kTensor})
      .arg("function", {Kind::kName})
      .does([](Checker& c, const Statement& s, const Args& a) {
        c.avoid(!a.x().requires_grad() || !a.x().leaf || c.in_function(), "a hook here");
        Tensor leaf = c.fresh(a.x().type());
        leaf.has_grad = true;
        require(run_hook(c, s["function"].name(), std::move(leaf)).empty(),
                "a function that returns nothing");
      });
}

}  // namespace

void declare_autograd(Table& t) {
  t.group("autograd", Form::kAction);
  t.add("backward")
      .arg("x", {Kind::kTensor})
      .option("gradient", kNone, {Kind::kTensor})
      .flag("retain_graph")
      .flag("create_graph")
      .option("inputs", kNone, {Kind::kTensors})
      .flag("compiled")
      .does(run_backward)
      .spelled(spell_backward);
  t.add("grad")
      .arg("x", {Kind::kTensor})
      .arg("inputs", {Kind::kTensors})
      .option("gradient", kNone, {Kind::kTensor})
      .flag("retain_graph")
      .flag("create_graph")
      .flag("allow_unused")
      .does(run_grad)
      .spelled(spell_grad);
  declare_tensor_flags(t);
  declare_tensor_hooks(t);
}

}  // namespace gradiff
