// The `compile` wrapper, which applies `torch.compile` to a function. Its `backward_autocast`
// option is the autocast that PyTorch assumes when it traces the function's backward ahead of time.
#include "program/constructs/compiler/compile.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/check/assumption.h"
#include "program/constructs/functions/call.h"
#include "program/language/compilation.h"
#include "program/language/table.h"
#include "program/python/writer.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

void enter_compiled(Context& context, const Statement& compile, const Function& function,
                    const Checker& checker) {
  context.fullgraph = context.fullgraph || compile.flag("fullgraph");
  context.compiled_autograd = context.compiled_autograd || checker.facts().compiled_autograd_flag;
  if (!context.compiled.empty()) return;
  context.compiled = function.name;
  context.around_compiled = context.autocast();
}

std::string spell_compile(const Spelling& s) {
  std::string text = "backend=" + s.target().backend_in_python();
  // Only Inductor gets `mode`, because other backends would fail on a keyword that they do not
  // know.
  const std::string& mode = s.value("mode").is_none() ? s.target().mode : s.value("mode").word();
  if (s.target().is_inductor() && !mode.empty()) text += ", mode=" + python_quote(mode);
  return text + s.keywords({"dynamic", "fullgraph"});
}

// Whether every compiled function in the program has the autocast assumption that the wrapper
// `compile` states. If so, the Python can set it once, globally, instead of around each call.
bool is_shared_assumption(const PythonWriter& out, const Statement& compile) {
  return std::ranges::all_of(out.functions(), [&](const Function* function) {
    const Statement* other = function->wrapper(Trait::kCompiles);
    return other == nullptr || (*other)["backward_autocast"] == compile["backward_autocast"];
  });
}

// Whether Dynamo may trace the function whose Python is being written, because that function is
// compiled or a compiled function uses it.
bool may_be_traced(const PythonWriter& out) {
  const Function* current = out.current_function();
  return current != nullptr && std::ranges::any_of(out.functions(), [&](const Function* function) {
           return function->has(Trait::kCompiles) &&
                  (function == current ||
                   contains(names_reached(out.program(), *function), current->name));
         });
}

void decorate_compiled(PythonWriter& out, const Statement& compile, const Function& function) {
  if (assumed_context(function) && is_shared_assumption(out, compile)) {
    out.add_setting("torch._functorch.config.backward_pass_autocast = " +
                    assumption_in_python(compile["backward_autocast"], out.target()));
  }
  // `@torch.compile` is written only above a plain `def`. A function that is written as a class, as
  // a module is, gets no decorator: the module is compiled where it is instantiated.
  const auto defines_class = [](const Statement& each) { return bool(each.op->wrapper.define); };
  if (std::ranges::none_of(function.wrappers, defines_class))
    out.line(fmt::format("@torch.compile({})", out.spell(compile).text()));
}

// Wraps a call of a compiled function in a `config.patch` that sets its autocast assumption, unless
// the default or a global setting covers it. PyTorch reads the assumption while it traces the
// outermost compiled call, so calls inside compiled code are not wrapped.
void state_assumption(PythonWriter& out, const Statement& compile, PythonCall& call) {
  const Value& assumption = compile["backward_autocast"];
  if (assumption == "same_as_forward" || is_shared_assumption(out, compile) || may_be_traced(out))
    return;
  out.add_import("import torch._functorch.config");
  call.context_manager = fmt::format("torch._functorch.config.patch(backward_pass_autocast={})",
                                     assumption_in_python(assumption, out.target()));
}

void summarize_compile(const Statement& compile, Compilation& summary) {
  summary.calls_compiler = true;
  ++summary.graphs;
  summary.has_dynamic_shapes |= compile["dynamic"] == true;
  summary.has_cuda_graph_mode |= compile["mode"] == "reduce-overhead";
}

std::vector<std::string> compile_terms(const Statement& compile, const Program& /*program*/) {
  if (compile["dynamic"] == true) return {"dynamic"};
  return {};
}

}  // namespace

Statement draw_compile(Builder& b) {
  return b.wants(kCompileOptions, 0.9) ? b.draw(op_named("compile")) : make("compile");
}

void declare_compile(Table& t) {
  t.group("wrapper", Form::kWrapper);
  t.add("compile")
      .option("backward_autocast", "same_as_forward",
              {Kind::kWords, {}, {"same_as_forward", "off", "bf16", "f16"}})
      .option("dynamic", kNone, {Kind::kFlag, [](Draw& d) { return d.rng().chance(0.75); }})
      .flag("fullgraph")
      .option("mode", kNone, one_of({"default", "reduce-overhead", "max-autotune-no-cudagraphs"}))
      .flag("in_place")
      .with(Trait::kCompiles)
      .spelled(spell_compile)
      .wraps({.enter = enter_compiled,
              .decorate = decorate_compiled,
              .call = state_assumption,
              .outlining = &kNestedCall})
      .compiles(summarize_compile)
      .identified(compile_terms)
      .titled("dynamic shapes");
  t.offer(kCompileOptions);
  t.offer(kFalseAssumption);
}

}  // namespace gradiff
