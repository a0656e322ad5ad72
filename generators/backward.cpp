// The many ways to run a backward pass.
#include "generators/moves.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using enum Feature;

// What to call `backward` on, and with which cotangent.
struct Root {
  Ref tensor;
  Value cotangent = kNone;
};

Ref new_cotangent(Builder& b, const Name& output) {
  return b.new_input({.type = b[output].type(), .differentiable = false, .exclusive = true});
}

// A plain sum hides errors that cancel, so most losses weigh their elements.
Ref scalar_loss(Builder& b, const Name& output) {
  if (b[output].rank() == 0) return {output};
  if (b.rng().chance(0.2)) return b.apply("sum", {Ref{output}});
  return b.apply("sum", {b.apply("mul", {Ref{output}, new_cotangent(b, output)})});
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

std::vector<Name> sources_of(Builder& b, const Root& root, bool leaves) {
  require(b[root.tensor.name].requires_grad(), "a root that requires grad");
  const std::vector<NodeId> reached =
      b.checker().facts().graph.reachable(*b[root.tensor.name].node);
  std::vector<Name> sources = b.pool([&](const Tensor& tensor) {
    const bool is_root = tensor.node == b[root.tensor.name].node;
    return tensor.leaf == leaves && (leaves || !is_root) && tensor.node &&
           contains(reached, *tensor.node);
  });
  require(!sources.empty(), "something to differentiate by");
  b.rng().shuffle(sources);
  sources.resize(std::min<size_t>(sources.size(), b.rng().between(1, 4)));
  return sources;
}

void in_backward_context(Builder& b, const Fill& fill) {
  const bool outside = b.context().compiled.empty() && !b.context().compiled_autograd;
  if (b.wants(kAutocast, 0.15))
    return b.in_scope(draw_autocast(b), [&] { in_backward_context(b, fill); });
  if (outside && b.wants(kCompiledAutograd, 0.6))
    return b.in_scope(b.draw(op_named("compiled_autograd")), fill);
  fill();
}

void differentiate(Builder& b, const Root& root, bool retain) {
  in_backward_context(b, [&] {
    const Context& context = b.context();
    if (b.rng().chance(0.2)) {
      const Value inputs = refs(sources_of(b, root, true));
      b.emit(make("grad", {root.tensor, inputs, root.cotangent, retain}));
      return;
    }
    const bool lambda =
        context.compiled.empty() && !context.compiled_autograd && b.wants(kCompiledAutograd, 0.8);
    const Value inputs = b.rng().chance(0.05) ? refs(sources_of(b, root, true)) : kNone;
    b.emit(make("backward", {root.tensor, root.cotangent, retain},
                {{"inputs", inputs}, {"compiled", lambda}}));
  });
}

void differentiate_twice(Builder& b, const std::vector<Name>& outputs) {
  const Ref loss = scalar_loss(b, outputs[0]);
  const Value inputs = refs(sources_of(b, {loss}, true));
  const Ref slope{b.emit(make("grad", {loss, inputs}, {{"create_graph", true}})).at(0)};
  if (b.rng().chance(0.3)) return;
  // The slope alone does not require grad where the function is linear.
  differentiate(b, {b.apply("add", {b.apply("sum", {b.apply("mul", {slope, slope})}), loss})},
                false);
}

void differentiate_repeatedly(Builder& b, const std::vector<Name>& outputs) {
  differentiate(b, make_root(b, {outputs.front()}), outputs.size() == 1 || b.rng().chance(0.8));
  differentiate(b, make_root(b, {outputs.back()}), b.rng().chance(0.2));
}

void differentiate_by_intermediates(Builder& b, const std::vector<Name>& outputs) {
  const Root root = make_root(b, {outputs[0]});
  const Value inputs = refs(sources_of(b, root, false));
  b.emit(make("grad", {root.tensor, inputs, root.cotangent}, {{"allow_unused", true}}));
}

}  // namespace

void add_backward(Builder& b, const std::vector<Name>& outputs) {
  std::vector<Name> roots =
      filter(outputs, [&](const Name& name) { return b[name].requires_grad(); });
  require(!roots.empty(), "an output that requires grad");
  if (b.maybe(kCreateGraph, 0.8, [&] { differentiate_twice(b, roots); }) ||
      b.maybe(kSeveralBackwards, 0.8, [&] { differentiate_repeatedly(b, roots); }) ||
      b.maybe(kUnusedOutput, 0.4, [&] { differentiate_by_intermediates(b, roots); })) {
    return;
  }
  if (roots.size() > 1 && b.wants(kUnusedOutput, 0.9)) roots = {b.rng().pick(roots)};
  differentiate(b, make_root(b, roots), b.wants(kSeveralBackwards, 0.5));
}

}  // namespace gradiff
