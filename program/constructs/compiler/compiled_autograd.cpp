// The `compiled_autograd` scope, in which PyTorch captures and compiles each backward pass as it
// runs.
#include "program/constructs/compiler/compiled_autograd.h"

#include <fmt/core.h>

#include "program/build/builder.h"
#include "program/language/compilation.h"
#include "program/language/table.h"

namespace gradiff {
namespace {

std::string spell_compiled_autograd(const Spelling& s) {
  const std::string backend =
      s.value("backend") == "same" ? s.target().backend_in_python() : s["backend"];
  return fmt::format("with torch._dynamo.compiled_autograd._enable(torch.compile(backend={}{}){}):",
                     backend, s.keywords({"fullgraph"}), s.keywords({"dynamic"}));
}

void add_compiled_autograd_scope(Builder& b, const Fill& fill) {
  if (!may_start_compiled_autograd(b.context())) return fill();
  b.in_scope(b.draw(op_named("compiled_autograd")), fill);
}

}  // namespace

void declare_compiled_autograd(Table& t) {
  t.group("scope", Form::kScope);
  t.add("compiled_autograd")
      .choice("backend", {"same", "eager", "aot_eager"})
      .flag("fullgraph")
      .flag("dynamic", true)
      .enters([](Context& c, const Args&, const Checker& checker) {
        checker.avoid(!c.compiled.empty() || c.in_callback, "compiled autograd inside a compile");
        c.compiled_autograd = true;
      })
      .spelled(spell_compiled_autograd)
      .compiles([](const Statement&, Compilation& summary) {
        summary.calls_compiler = summary.has_compiled_autograd = true;
      });
  t.generate(Slot::kAroundBackward, kCompiledAutograd, 0.6, add_compiled_autograd_scope);
  t.generate(Slot::kSetUp, kCompiledAutograd, 0.3, [](Builder& b) {
    b.declare(make("config", {}, {{"compiled_autograd", true}}));
  });
}

}  // namespace gradiff
