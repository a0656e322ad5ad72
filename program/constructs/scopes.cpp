// Scopes, and the actions that only make sense beside them.
#include <fmt/core.h>

#include "program/check/checker.h"
#include "program/language/table.h"
#include "support/text.h"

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

void enter_autocast(Context& context, const Args& args, const Checker& checker) {
  // An error would skip the exit, in eager too.
  checker.avoid(args.flag("manual") && context.catches_errors, "manual autocast around an error");
  context.enter_autocast(args.word("dtype") != "off",
                         find_dtype(args.word("dtype")).value_or(context.autocast_dtype));
}

size_t autocast_object(const Checker& checker, const Args& args) {
  const auto* id = std::get_if<AutocastObjectId>(&checker.binding(args["object"].value.name()));
  require(id != nullptr, "an autocast_object");
  return static_cast<size_t>(*id);
}

DType half_dtype(const Args& args) {
  const DType dtype = args.dtype_or("dtype", DType::kBF16);
  require(is_half(dtype), "bf16 or f16");
  return dtype;
}

std::string spell_compiled_autograd(const Spelling& s) {
  const std::string backend =
      s.value("backend") == "same" ? s.target().backend_in_python() : s["backend"];
  return fmt::format("with torch._dynamo.compiled_autograd._enable(torch.compile(backend={}{}){}):",
                     backend, s.keywords({"fullgraph"}), s.keywords({"dynamic"}));
}

void declare_grad_modes(Table& t) {
  t.add("no_grad", "with torch.no_grad():").enters([](Context& c, const Args&, const Checker&) {
    c.grad = false;
  });
  t.add("enable_grad", "with torch.enable_grad():")
      .enters([](Context& c, const Args&, const Checker&) { c.grad = true; });
  t.add("set_grad_enabled", "with torch.set_grad_enabled({mode}):")
      .arg("mode", {Kind::kFlag, [](Draw& d) { return Value(d.rng().chance(0.5)); }})
      .enters([](Context& c, const Args& a, const Checker&) { c.grad = a.flag("mode"); });
  t.add("inference_mode", "with torch.inference_mode({...}):")
      .flag("mode", true)
      .enters([](Context& c, const Args& a, const Checker& checker) {
        checker.avoid(c.managed, "inference mode where autograd is in charge");
        c.inference = a.flag("mode");
        c.grad = !c.inference;
      });
}

void declare_autocast_objects(Table& t) {
  const DTypes halves{DType::kBF16, DType::kF16};
  t.add("autocast_object", "torch.autocast({device}, dtype={dtype})")
      .arg("dtype", dtypes(halves))
      .does([](Checker& checker, const Statement& statement, const Args& a) {
        std::vector<DType>& objects = checker.facts().autocast_objects;
        objects.push_back(half_dtype(a));
        checker.define_results(statement, {static_cast<AutocastObjectId>(objects.size() - 1)});
      });
  t.add("set_autocast_dtype", "{object}.fast_dtype = {dtype}")
      .arg("object", {Kind::kName})
      .arg("dtype", dtypes(halves))
      .does([](Checker& checker, const Statement&, const Args& a) {
        checker.facts().autocast_objects[autocast_object(checker, a)] = half_dtype(a);
      });
}

}  // namespace

void declare_scopes(Table& t) {
  t.group("scope", Form::kScope);
  t.add("autocast")
      .arg("dtype", one_of({"bf16", "f16", "off", "inherit"}))
      .option("cache_enabled", kNone, {Kind::kFlag, [](Draw& d) { return d.rng().chance(0.3); }})
      .flag("manual")
      .enters(enter_autocast)
      .spelled(spell_autocast);
  t.add("with", "with {object}:")
      .arg("object", {Kind::kName})
      .enters([](Context& c, const Args& a, const Checker& checker) {
        // An object keeps one saved state, so entering it twice leaves autocast on for good.
        checker.avoid(c.in_autocast_object, "an autocast object inside another");
        c.in_autocast_object = true;
        c.enter_autocast(true, checker.facts().autocast_objects[autocast_object(checker, a)]);
      });
  declare_grad_modes(t);
  t.add("compiled_autograd")
      .choice("backend", {"same", "eager", "aot_eager"})
      .flag("fullgraph")
      .flag("dynamic", true)
      .enters([](Context& c, const Args&, const Checker& checker) {
        checker.avoid(!c.compiled.empty() || c.managed, "compiled autograd inside a compile");
        c.compiled_autograd = true;
      })
      .spelled(spell_compiled_autograd);
  t.add("try", "try:").enters([](Context& c, const Args&, const Checker&) {
    c.catches_errors = true;
  });

  t.group("action", Form::kAction);
  declare_autocast_objects(t);
  t.add("graph_break", "torch._dynamo.graph_break()")
      .does([](Checker& checker, const Statement&, const Args&) {
        checker.avoid(checker.context().fullgraph, "a graph break under fullgraph");
      });
  t.add("raise", "raise RuntimeError(\"raised by the program\")")
      .does([](Checker& checker, const Statement&, const Args&) {
        const Context& context = checker.context();
        checker.avoid(!context.catches_errors || context.fullgraph, "an error that escapes");
      });
  t.add("mark_dynamic", "torch._dynamo.maybe_mark_dynamic({x}, {dim})")
      .arg("x", {Kind::kTensor})
      .arg("dim", axis())
      .does([](Checker& checker, const Statement&, const Args& a) {
        require(a.x().rank() > 0 && a.dim() == a.integer("dim"), "a dim counted from the front");
        checker.avoid(checker.in_function(), "marking a tensor while it is traced");
      });
}

}  // namespace gradiff
