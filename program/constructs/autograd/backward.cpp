// The two statements that run a backward pass: `backward`, which accumulates into `.grad`, and
// `grad`, which returns the gradients.
#include "program/constructs/autograd/backward.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "program/build/moves.h"
#include "program/check/callees.h"
#include "program/constructs/compiler/compiled_autograd.h"
#include "program/language/compilation.h"
#include "program/language/table.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr Feature kInnerBackward{
    .name = "inner_backward",
    .share = 0.05,
    .description = "backward or autograd.grad inside a compiled function",
    .is_costly = true,
    .is_native = true};

constexpr Feature kSeveralBackwards{
    .name = "several_backwards",
    .share = 0.07,
    .description = "retain_graph, accumulation, one backward an output",
    .is_costly = true,
    .is_native = true};

constexpr Feature kCreateGraph{
    .name = "create_graph", .share = 0.02, .description = "second derivatives", .is_costly = true};

constexpr Feature kLossScale{
    .name = "loss_scale", .share = 0.1, .description = "a scaled loss", .is_native = true};

// Checks a backward pass from the tensor `args.x()`, and returns the autograd nodes that get a
// gradient. `plain` is true for a `backward` without `inputs`.
std::vector<NodeId> differentiate(Checker& checker, const Args& args, bool plain) {
  const Tensor& root = args.x();
  const Context& context = checker.context();
  require(args.has("gradient") || root.numel() == 1, "a gradient, since x is not a scalar");
  require_shape(args, "gradient", root.shape);
  checker.avoid(is_complex(root.dtype) && !args.has("gradient"), "a complex loss");
  checker.avoid(!root.requires_grad() || root.maybe_none, "a root that does not require grad");
  checker.avoid(context.inference || context.in_callback || context.fullgraph, "a backward here");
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

std::vector<std::string> backward_terms(const Statement& statement, const Program& /*program*/) {
  std::vector<std::string> terms;
  if (statement.flag("create_graph")) terms.emplace_back("create_graph");
  if (statement.has(Trait::kAccumulates) && statement.flag("compiled"))
    terms.emplace_back("compiled_autograd");
  return terms;
}

// The reducer's edit that turns `g = grad(y, [x])` into the simpler `backward(y)`.
std::vector<Simplification> grad_as_backward(const Statement& grad) {
  const Statement plain = make("backward", {grad["x"], grad["gradient"], grad["retain_graph"]});
  return {[plain](Program&, const Place& place) { replace(place, {plain}); }};
}

// The tensor that a backward pass starts from, and its cotangent if it needs one.
struct Root {
  Ref tensor;
  Value cotangent = kNone;
};

Ref new_cotangent(Builder& b, const Name& output) {
  return b.new_input({.type = b[output].type(), .differentiable = false, .exclusive = true});
}

Root make_root(Builder& b, const std::vector<Name>& outputs) {
  const bool scaled = b.wants(kLossScale, 0.8);
  if (outputs.size() == 1 && !scaled && b[outputs[0]].rank() > 0 && b.rng().chance(0.85)) {
    return {{outputs[0]}, new_cotangent(b, outputs[0])};
  }
  Ref loss = scalar_loss(b, outputs[0]);
  for (size_t i = 1; i < outputs.size(); ++i)
    loss = b.apply("add", {loss, scalar_loss(b, outputs[i])});
  return {scaled ? b.apply("mul", {loss, b.rng().pick({128, 1024, 4096, 65536})}) : loss};
}

// Chooses the `inputs` of a `grad` or `backward`: up to four tensors that `root` depends on. They
// are leaves, unless the program has the feature `unused_output`, which allows intermediates.
Value choose_inputs(Builder& b, const Root& root) {
  const std::optional<NodeId> start = b[root.tensor.name].node;
  require(start.has_value(), "a root that requires grad");
  const std::vector<NodeId> reached = b.checker().facts().graph.reachable(*start);
  const bool only_leaves = !b.wants(kUnusedOutput, 0.8);
  std::vector<Name> sources = b.pool([&](const Tensor& tensor) {
    return is_reached(tensor, reached) && (tensor.leaf || (!only_leaves && tensor.node != start));
  });
  require(!sources.empty(), "something to differentiate by");
  b.rng().shuffle(sources);
  sources.resize(std::min<size_t>(sources.size(), b.rng().between(1, 4)));
  return refs(sources);
}

void add_pass(Builder& b, const Root& root, bool retain) {
  within_moves(b, Slot::kAroundBackward, 1, [&] {
    if (b.rng().chance(0.2) || b.wants(kUnusedOutput, 0.3)) {
      const Value inputs = choose_inputs(b, root);
      b.emit(make("grad", {root.tensor, inputs, root.cotangent, retain},
                  {{"allow_unused", b.wants(kUnusedOutput, 0.7)}}));
      return;
    }
    const bool in_lambda =
        may_start_compiled_autograd(b.context()) && b.wants(kCompiledAutograd, 0.8);
    const Value inputs = b.rng().chance(0.05) ? choose_inputs(b, root) : kNone;
    b.emit(make("backward", {root.tensor, root.cotangent, retain},
                {{"inputs", inputs}, {"compiled", in_lambda}}));
  });
}

void add_second_derivative(Builder& b, const std::vector<Name>& outputs) {
  const Ref loss = scalar_loss(b, outputs[0]);
  const Value inputs = choose_inputs(b, {loss});
  const Ref slope{b.emit(make("grad", {loss, inputs}, {{"create_graph", true}})).at(0)};
  if (b.rng().chance(0.3)) return;
  // The second backward pass starts from `sum(slope * slope) + loss`, where `slope` is the first
  // derivative. Without `loss`, that would not require grad if the function is linear.
  add_pass(b, {b.apply("add", {b.apply("sum", {b.apply("mul", {slope, slope})}), loss})}, false);
}

void add_two_passes(Builder& b, const std::vector<Name>& outputs) {
  const Root first = make_root(b, {outputs.front()});
  add_pass(b, first, outputs.size() == 1 || b.rng().chance(0.8));
  const Root second = make_root(b, {outputs.back()});
  add_pass(b, second, b.rng().chance(0.2));
}

void add_inner_backward(Builder& b) {
  const Name before = b.cursor();
  add_backward(b, {before});
  if (b.cursor() == before) b.cursor().clear();
}

}  // namespace

Ref scalar_loss(Builder& b, const Name& output) {
  if (is_complex(b[output].dtype))
    return scalar_loss(b, b.apply("view_as_real", {Ref{output}}).name);
  if (b[output].rank() == 0) return {output};
  if (b.rng().chance(0.2)) return b.apply("sum", {Ref{output}});
  return b.apply("sum", {b.apply("mul", {Ref{output}, new_cotangent(b, output)})});
}

void add_backward(Builder& b, const std::vector<Name>& outputs) {
  std::vector<Name> roots =
      filter(outputs, [&](const Name& name) { return b[name].requires_grad(); });
  require(!roots.empty(), "an output that requires grad");
  if (b.maybe(kCreateGraph, 0.8, [&] { add_second_derivative(b, roots); }) ||
      b.maybe(kSeveralBackwards, 0.8, [&] { add_two_passes(b, roots); })) {
    return;
  }
  const auto is_excluded = [&](const char* op) {
    return b.profile().excluded_ops.contains(&op_named(op));
  };
  const bool cannot_add_losses = std::ranges::any_of(std::array{"sum", "mul", "add"}, is_excluded);
  if (roots.size() > 1 && (cannot_add_losses || b.wants(kUnusedOutput, 0.9)))
    roots = {b.rng().pick(roots)};
  const Root root = make_root(b, roots);
  add_pass(b, root, b.wants(kSeveralBackwards, 0.5));
}

void declare_backward(Table& t) {
  t.group("autograd", Form::kAction);
  t.add("backward")
      .arg("x", {Kind::kTensor})
      .option("gradient", kNone, {Kind::kTensor})
      .flag("retain_graph")
      .flag("create_graph")
      .option("inputs", kNone, {Kind::kTensors})
      .flag("compiled")
      .with(Trait::kDifferentiates)
      .with(Trait::kAccumulates)
      .does(run_backward)
      .spelled(spell_backward)
      .compiles([](const Statement& backward, Compilation& summary) {
        if (backward.flag("compiled"))
          summary.calls_compiler = summary.has_compiled_autograd = true;
      })
      .identified(backward_terms);
  t.add("grad")
      .arg("x", {Kind::kTensor})
      .arg("inputs", {Kind::kTensors})
      .option("gradient", kNone, {Kind::kTensor})
      .flag("retain_graph")
      .flag("create_graph")
      .flag("allow_unused")
      .with(Trait::kDifferentiates)
      .does(run_grad)
      .counts_results(
          [](const Statement& grad, const Checker&) { return grad["inputs"].items().size(); })
      .spelled(spell_grad)
      .simplified(grad_as_backward)
      .identified(backward_terms);

  t.generate(Slot::kInsteadOfOp, kInnerBackward, 0.2, add_inner_backward);
  for (const Feature* feature : {&kSeveralBackwards, &kCreateGraph, &kLossScale}) t.offer(*feature);
}

}  // namespace gradiff
