// The `autocast` scope. With `manual`, it is entered and left by function calls instead of `with`.
#include "program/constructs/scopes/autocast.h"

#include <fmt/core.h>

#include "program/language/table.h"
#include "program/python/writer.h"

namespace gradiff {
namespace {

std::string autocast_dtype(const Spelling& s) {
  const std::optional<DType> dtype = find_dtype(s.value("dtype").word());
  return dtype ? fmt::format("torch.{}", torch_name(*dtype)) : "None";
}

std::string spell_autocast(const Spelling& s) {
  const std::string dtype = autocast_dtype(s);
  const bool off = s.value("dtype") == "off";
  if (s.flag("manual")) {
    return s.fill(fmt::format("torch.amp.autocast_mode._enter_autocast({{device}}, {}, {}, {})",
                              dtype, off ? "False" : "True", s["cache_enabled"]));
  }
  return s.fill("with torch.autocast({device}") + (dtype == "None" ? "" : ", dtype=" + dtype) +
         (off ? ", enabled=False" : "") + s.keywords({"cache_enabled"}) + "):";
}

void lift_autocast(PythonWriter& out, const Statement& scope) {
  const std::string entry = out.spell(scope).text();
  if (!scope.flag("manual")) return out.suite(entry, [&] { out.write(scope.body); });
  out.with_variable("_mode", [&](const std::string& handle) {
    out.line(handle + " = " + entry);
    out.write(scope.body);
    out.line(fmt::format("torch.amp.autocast_mode._exit_autocast({})", handle));
  });
}

void enter_autocast(Context& context, const Args& args, const Checker& checker) {
  // A manual autocast is left by a function call instead of by a `with` block. An error would skip
  // that call even in eager, so generated programs do not use one inside a `try`.
  checker.avoid(args.flag("manual") && context.catches_errors, "manual autocast around an error");
  context.enter_autocast(args.word("dtype") != "off",
                         find_dtype(args.word("dtype")).value_or(context.autocast_dtype));
}

void add_autocast(Builder& b, const Fill& fill) { b.in_scope(draw_autocast(b), fill); }

}  // namespace

Statement draw_autocast(Builder& b) {
  // `off` is the weight for drawing `autocast(off)`. It is high where autocast is on and low where
  // it is already off, so that most scopes change the state.
  const double off = b.context().autocast_on ? 6 : 0.5;
  const std::vector<Value> dtypes{"bf16", "f16", "inherit", "off"};
  Statement scope = b.draw(op_named("autocast"), {dtypes[b.rng().weighted({3, 2, 0.7, off})]});
  scope["manual"] = false;
  return scope;
}

void declare_autocast(Table& t) {
  t.group("scope", Form::kScope);
  t.add("autocast")
      .arg("dtype", one_of({"bf16", "f16", "off", "inherit"}))
      .option("cache_enabled", kNone, {Kind::kFlag, [](Draw& d) { return d.rng().chance(0.3); }})
      .flag("manual")
      .with(Trait::kSetsAutocast)
      .with(Trait::kPure)
      .enters(enter_autocast)
      .spelled(spell_autocast)
      .lifted(lift_autocast);
  t.generate(Slot::kAroundOps, kAutocast, 0.25, add_autocast);
  t.generate(Slot::kAroundCall, kAutocast, 0.55, add_autocast);
  t.generate(Slot::kAroundBackward, kAutocast, 0.15, add_autocast);
}

}  // namespace gradiff
