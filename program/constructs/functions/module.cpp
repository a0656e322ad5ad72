// The `module` wrapper, which makes a function an `nn.Module`, and the hooks that a module can
// have.
#include "program/constructs/functions/module.h"

#include <fmt/core.h>

#include "program/build/functions.h"
#include "program/check/callees.h"
#include "program/language/table.h"
#include "program/python/python_names.h"
#include "program/python/writer.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr Feature kModuleHook{
    .name = "module_hook", .share = 0.3, .description = "forward and backward hooks on modules"};

// Checks the hooks that a module has on one side of its call: a forward kind and a backward kind
// act on its arguments, and two others on its results. `values` holds those arguments or results. A
// hook applies to `values[0]`, which a forward hook's result replaces.
void run_module_hooks(Checker& checker, const Name& module, std::string_view forward_kind,
                      std::string_view backward_kind, Bindings& values, const Context& context) {
  const auto [first, end] = checker.facts().module_hooks.equal_range(module);
  for (auto entry = first; entry != end; ++entry) {
    const std::string& when = entry->second["when"].word();
    if (when != forward_kind && when != backward_kind) continue;
    require(!values.empty() && std::holds_alternative<TensorId>(values[0]), "a tensor to hook");
    const Name& hook = entry->second["function"].name();
    if (when == forward_kind) {
      require(when != "forward" || values.size() == 1, "one result for a forward hook");
      const Bindings replaced = checker.invoke(checker.function(hook), {values[0]}, context);
      require(replaced.size() == 1, "a module hook that returns one tensor");
      values[0] = replaced[0];
      continue;
    }
    Tensor& tensor = checker.facts()[std::get<TensorId>(values[0])];
    checker.avoid(context.fullgraph, "a backward hook under fullgraph");
    checker.avoid(context.records_grad() && !tensor.requires_grad(), "a hook that would get None");
    tensor.read_only = true;
    check_gradient_hook(checker, hook, TensorType(tensor));
  }
}

void invoke_module(Checker& checker, const Statement& /*wrapper*/, Call& call) {
  const Name& name = call.function.name;
  run_module_hooks(checker, name, "forward_pre", "backward", call.arguments, call.context);
  call.results = checker.invoke(call.function, call.arguments, call.context);
  run_module_hooks(checker, name, "forward", "backward_pre", call.results, call.context);
}

void register_module_hook(Checker& checker, const Statement& statement, const Args& /*args*/) {
  const Name& module = statement["module"].name();
  require(checker.function(module).has(Trait::kModule), "a module to hook");
  const Function& hook = checker.function(statement["function"].name());
  require(hook.params.size() == 1 && hook.returns.size() == 1,
          "a hook with one parameter and one result");
  require(!checker.in_function(), "module hooks to be registered outside functions");
  checker.facts().module_hooks.emplace(module, statement);
  append_unique(checker.facts().called_functions, module);
  append_unique(checker.facts().called_functions, hook.name);
}

void define_module(PythonWriter& out, const Statement& /*wrapper*/, const Function& function) {
  const std::vector<Name> state = module_state(out.program(), function);
  std::map<Name, std::string> attributes;
  out.suite(fmt::format("class {}(torch.nn.Module):", module_class_name(function.name)), [&] {
    out.suite(def_header("__init__", "self", state), [&] {
      out.line("super().__init__()");
      for (const Name& input : state) {
        const bool is_parameter = find_input(out.program(), input)->flag("parameter");
        const std::string attribute = attribute_name(input, is_parameter);
        attributes[input] = "self." + attribute;
        out.line(is_parameter
                     ? fmt::format("self.{} = {}", attribute, out.name(input))
                     : fmt::format("self.register_buffer(\"{}\", {})", attribute, out.name(input)));
      }
    });
    out.line("");
    out.with_spellings(attributes, [&] { out.write_def("forward", "self", function); });
  });
}

void instantiate_module(PythonWriter& out, const Statement& /*wrapper*/, const Function& function) {
  const std::string name = out.name(function.name);
  const std::string instance = fmt::format("{}({})", module_class_name(function.name),
                                           out.list(module_state(out.program(), function)));
  const Statement* compile = function.wrapper(Trait::kCompiles);
  if (compile == nullptr) return out.line(name + " = " + instance);
  const std::string options = out.spell(*compile).text();
  out.line(compile->flag("in_place")
               ? fmt::format("{0} = {1}\n{0}.compile({2})", name, instance, options)
               : fmt::format("{} = torch.compile({}, {})", name, instance, options));
}

// Returns the Python that registers a module hook through a lambda. The lambda's parameters start
// with an underscore, so that they cannot shadow the name of the hook function.
std::string spell_module_hook(const Spelling& s) {
  const std::string& when = s.value("when").word();
  if (when == "forward_pre") {
    return s.fill(
        "{module}.register_forward_pre_hook(lambda _, _in: ({function}(_in[0]), *_in[1:]))");
  }
  if (when == "forward") {
    return s.fill("{module}.register_forward_hook(lambda _, _in, _out: {function}(_out))");
  }
  return s.fill(when == "backward_pre"
                    ? "{module}.register_full_backward_pre_hook(lambda _, _g: "
                    : "{module}.register_full_backward_hook(lambda _, _g, __: ") +
         s.fill("({function}(_g[0]), *_g[1:]))");
}

void add_module_hook(Builder& b, const Name& module) {
  // The dtypes and shapes that the hook will get are not known here. So it only multiplies by a
  // constant, which works on any floating tensor.
  Function hook = define_callback(b, backward_context(b.checker()), [&](Function& function) {
    function.params = {gradient_parameter(b, {DType::kF32, {2}})};
    function.returns = {b.apply("mul", {Ref{function.params[0]}, b.rng().pick({-1, 2, 3})}).name};
    if (b.rng().chance(0.3)) count_calls(b);
  });
  b.emit(b.draw(op_named("module_hook"), {Ref{module}, Ref{add_function(b, std::move(hook))}}));
}

void hook_any_module(Builder& b) {
  const auto modules =
      filter(b.program().functions, [](const Function& each) { return each.has(Trait::kModule); });
  require(!modules.empty(), "a module");
  add_module_hook(b, b.rng().pick(modules).name);
}

}  // namespace

Statement call_new_module(Builder& b, Block wrappers, const Fill& fill) {
  wrappers.push_back(make("module"));
  return call_new_function(b, std::move(wrappers), fill, [&](const Name& module) {
    if (b.context().compiled.empty() && !b.context().in_callback)
      b.maybe(kModuleHook, 0.6, [&] { add_module_hook(b, module); });
  });
}

void declare_module(Table& t) {
  t.group("wrapper", Form::kWrapper);
  t.add("module")
      .with(Trait::kModule)
      .wraps({.invoke = invoke_module, .define = define_module, .instantiate = instantiate_module})
      .not_in_signatures();
  t.generate(Slot::kAroundOps, kModule, 0.2,
             [](Builder& b, const Fill& fill) { call_new_module(b, {}, fill); });

  t.group("action", Form::kAction);
  t.add("module_hook")
      .arg("module", {Kind::kName})
      .arg("function", {Kind::kName})
      .arg("when", one_of({"forward_pre", "forward", "backward_pre", "backward"}))
      .does(register_module_hook)
      .spelled(spell_module_hook);
  t.generate(Slot::kBetweenCalls, kModuleHook, 0.6, hook_any_module);
}

}  // namespace gradiff
