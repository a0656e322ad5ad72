// The scopes that decide whether autograd records ops.
#include "program/build/moves.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

constexpr Feature kGradMode{
    .name = "grad_mode",
    .share = 0.2,
    .description = "no_grad, enable_grad, set_grad_enabled and inference_mode",
    .is_costly = true,
    .is_native = true};

// Returns the reducer's edit that replaces a scope such as `inference_mode` with `no_grad` or
// `enable_grad`. One bug then gives one finding, however the program set the grad mode.
std::vector<Simplification> as_plain_mode(bool records_grad) {
  return replace_scope(make(records_grad ? "enable_grad" : "no_grad"));
}

Statement draw_grad_mode(Builder& b) {
  if (!b.context().grad && b.rng().chance(0.7)) return make("enable_grad");
  return b.draw(op_named(
      b.rng().pick({"no_grad", "no_grad", "enable_grad", "set_grad_enabled", "inference_mode"})));
}

void add_grad_mode(Builder& b, const Fill& fill) { b.in_scope(draw_grad_mode(b), fill); }

void add_grad_mode_around_ops(Builder& b, const Fill& fill) {
  // A grad-mode scope is seldom put around a program's first op, because turning grad off there
  // would leave the program nothing to differentiate.
  require(b.ops_emitted() > 0 || b.rng().chance(0.1), "an earlier op");
  add_grad_mode(b, fill);
}

// Writes to a tensor without recording it, as an optimizer's step does.
void add_write_without_grad(Builder& b) {
  const Ref target = choose_subject(b, [](const Tensor& t) { return t.leaf && is_float(t.dtype); });
  b.in_scope(make("no_grad"),
             [&] { b.emit_any([](const Op& op) { return op.has(Trait::kInPlace); }, {target}); });
}

}  // namespace

void declare_grad_modes(Table& t) {
  t.group("scope", Form::kScope);
  t.add("no_grad", "with torch.no_grad():").enters([](Context& c, const Args&, const Checker&) {
    c.grad = false;
  });
  t.add("enable_grad", "with torch.enable_grad():")
      .enters([](Context& c, const Args&, const Checker&) { c.grad = true; });
  t.add("set_grad_enabled", "with torch.set_grad_enabled({mode}):")
      .arg("mode", {Kind::kFlag, [](Draw& d) { return Value(d.rng().chance(0.5)); }})
      .enters([](Context& c, const Args& a, const Checker&) { c.grad = a.flag("mode"); })
      .simplified([](const Statement& scope) { return as_plain_mode(scope.flag("mode")); });
  t.add("inference_mode", "with torch.inference_mode({...}):")
      .flag("mode", true)
      .enters([](Context& c, const Args& a, const Checker& checker) {
        checker.avoid(c.in_callback, "inference mode where autograd is in charge");
        c.inference = a.flag("mode");
        c.grad = !c.inference;
      })
      .simplified([](const Statement& scope) { return as_plain_mode(!scope.flag("mode")); });

  t.generate(Slot::kAroundOps, kGradMode, 0.25, add_grad_mode_around_ops);
  t.generate(Slot::kAroundCall, kGradMode, 0.1, add_grad_mode);
  t.generate(Slot::kBetweenCalls, kRepeatCall, 0.12, add_write_without_grad);
}

}  // namespace gradiff
