// What goes into a function's body or a scope.
#include "generators/moves.h"

namespace gradiff {
namespace {

using enum Feature;

constexpr int kDeepest = 7;

bool has_result(const Op& op) { return !op.has(Trait::kInPlace); }

bool carries_grad(Builder& b, const Name& name) {
  return b.checker().find(name) != nullptr && b[name].requires_grad();
}

// Keeps the gradient flowing past a result that has none, by mixing that result back in.
void rejoin(Builder& b, const Name& before, bool flat) {
  const Name after = b.cursor();
  if (!carries_grad(b, before) || (carries_grad(b, after) && !flat) || before == after) return;
  const auto mix = [&] { b.apply(b.rng().pick({"add", "add", "mul"}), {Ref{before}, Ref{after}}); };
  if (b.rng().chance(0.25) || !b.attempt(mix)) b.cursor() = before;
}

void add_op(Builder& b) {
  const Name before = b.cursor();
  const Op& op = b.emit_any(has_result);
  // Masks and constants have passes of their own, which only further ops on them reach.
  while (!carries_grad(b, b.cursor()) && carries_grad(b, before) && b.rng().chance(0.4))
    b.attempt([&] {
      b.emit_any([](const Op& next) { return next.first && has_result(next); }, {Ref{b.cursor()}});
    });
  rejoin(b, before, op.has(Trait::kFlat));
}

void add_grad_flag(Builder& b) {
  const Ref tensor = b.any([](const Tensor& t) { return t.requires_grad() && !t.leaf; });
  if (b.rng().chance(0.6)) return void(b.emit(make("retain_grad", {tensor})));
  const Name before = b.cursor();
  const Ref copy = b.apply("mul", {tensor, 2});
  b.emit(make("detach_", {copy}));
  if (b.rng().chance(0.4)) b.emit(make("requires_grad_", {copy, true}));
  // A flag shows only in what branches on it.
  b.attempt([&] { b.apply("choose", {copy, b.apply("neg", {copy}), "requires_grad", copy}); });
  rejoin(b, before, true);
}

void add_autocast_object_scope(Builder& b, const Fill& fill) {
  const std::vector<Name> objects = b.checker().visible_autocast_objects();
  if (!objects.empty() && b.rng().chance(0.7)) {
    return b.in_scope(make("with", {Ref{b.rng().pick(objects)}}), fill);
  }
  Statement scope = draw_autocast(b);
  scope["manual"] = true;
  b.in_scope(std::move(scope), fill);
}

void add_nested_call(Builder& b, const Fill& fill) {
  Block wrappers;
  if (b.rng().chance(0.5)) wrappers.push_back(draw_compile(b));
  call_new_function(b, std::move(wrappers), fill);
}

void add_submodule(Builder& b, const Fill& fill) { call_new_function(b, {make("module")}, fill); }

void add_inner_backward(Builder& b) {
  const Name before = b.cursor();
  require(carries_grad(b, before), "something to differentiate");
  add_backward(b, {before});
  if (b.cursor() == before) b.cursor().clear();
}

// Something with a body of its own.
bool add_nesting(Builder& b, int ops) {
  if (b.context().depth >= kDeepest) return false;
  const Name before = b.cursor();
  const Fill fill = [&] { grow(b, static_cast<int>(b.rng().between(1, ops))); };
  const bool added = b.maybe(kAutocast, 0.25, [&] { b.in_scope(draw_autocast(b), fill); }) ||
                     b.maybe(kAutocastObject, 0.3, [&] { add_autocast_object_scope(b, fill); }) ||
                     b.maybe(kGradMode, b.ops_emitted() > 0 ? 0.25 : 0.05,
                             [&] { b.in_scope(draw_grad_mode(b), fill); }) ||
                     b.maybe(kNestedCall, 0.3, [&] { add_nested_call(b, fill); }) ||
                     b.maybe(kModule, 0.2, [&] { add_submodule(b, fill); }) ||
                     b.maybe(kCheckpoint, 0.3,
                             [&] { call_new_function(b, {b.draw(op_named("checkpoint"))}, fill); });
  if (added) rejoin(b, before, false);
  return added;
}

void add_step(Builder& b, int ops) {
  b.maybe(kGraphBreak, 0.2, [&] { b.emit(make("graph_break")); });
  b.maybe(kTensorHook, 0.15, [&] { add_tensor_hook(b); });
  b.maybe(kGradFlags, 0.2, [&] { add_grad_flag(b); });
  if (add_nesting(b, ops) || b.maybe(kCustomFunction, 0.3, [&] { add_custom_function(b); }) ||
      b.maybe(kWrite, 0.35, [&] { add_write(b); }) ||
      b.maybe(kBlocks, 0.3, [&] { add_block(b); }) ||
      b.maybe(kInnerBackward, 0.2, [&] { add_inner_backward(b); })) {
    return;
  }
  b.attempt([&] { add_op(b); }, 3);
}

}  // namespace

void grow(Builder& b, int ops) {
  const int goal = b.ops_emitted() + ops;
  for (int steps = 2 * ops + 2; steps > 0 && b.ops_emitted() < goal; --steps) {
    add_step(b, goal - b.ops_emitted());
  }
}

Ref grow_pointwise(Builder& b, int ops) {
  Ref latest{b.cursor()};
  const TensorType type = b.type_of(latest);
  const auto is_pointwise = [](const Op& op) {
    const bool in_group =
        op.group == "math" || op.group == "activation" || op.group == "arithmetic";
    // CUDA's autocast would change the dtype of some.
    return in_group && op.first->range == Range::kAny && op.cuda_cast == Cast::kKeep &&
           !op.has(Trait::kFlat);
  };
  const auto step = [&] {
    b.emit_any(is_pointwise, {latest});
    require(b[b.cursor()].type() == type, "the same type");
    latest = {b.cursor()};
  };
  for (; ops > 0; --ops) b.attempt(step, 4);
  return latest;
}

void add_write(Builder& b) {
  const bool records = b.context().records_grad();
  Ref base = b.any([&](const Tensor& t) { return !t.overlapping && !t.read_only; });
  if (records && b[base.name].leaf && b[base.name].requires_grad()) {
    // A write to a buffer, such as a cache or a statistic, is one that the caller sees.
    base = b.rng().chance(0.5) ? b.apply("clone", {base})
                               : b.new_input({.type = b.type_of(base), .differentiable = false});
  }
  Ref target = base;
  for (int views = b.rng().pick({0, 0, 1, 1, 2}); views > 0; --views) {
    b.emit_any([](const Op& op) { return op.has(Trait::kView) || op.has(Trait::kMaybeView); },
               {target});
    target = {b.cursor()};
  }
  b.emit_any([](const Op& op) { return op.has(Trait::kInPlace); }, {target});
  b.cursor() = b.rng().chance(0.8) ? base.name : target.name;
}

Statement draw_autocast(Builder& b) {
  // Most scopes change something: off where it is on, and on where it is off.
  const double off = b.context().autocast_on ? 6 : 0.5;
  const std::vector<Value> dtypes{"bf16", "f16", "inherit", "off"};
  Statement scope = b.draw(op_named("autocast"), {dtypes[b.rng().weighted({3, 2, 0.7, off})]});
  scope["manual"] = false;
  return scope;
}

Statement draw_grad_mode(Builder& b) {
  if (!b.context().grad && b.rng().chance(0.7)) return make("enable_grad");
  return b.draw(op_named(
      b.rng().pick({"no_grad", "no_grad", "enable_grad", "set_grad_enabled", "inference_mode"})));
}

void in_some_scopes(Builder& b, const Fill& fill) {
  const Fill inner = [&] { b.rng().chance(0.25) ? in_some_scopes(b, fill) : fill(); };
  if (b.wants(kAutocast, 0.55)) return b.in_scope(draw_autocast(b), inner);
  if (b.wants(kGradMode, 0.15)) return b.in_scope(draw_grad_mode(b), inner);
  fill();
}

}  // namespace gradiff
