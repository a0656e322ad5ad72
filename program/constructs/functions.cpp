// Calls, and the wrappers that say what kind of function is called.
#include <fmt/core.h>

#include <algorithm>

#include "program/check/callees.h"
#include "program/check/checker.h"
#include "program/language/table.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

using Bindings = std::vector<Binding>;

std::vector<Tensor> tensors_among(const Checker& checker, const Bindings& bindings) {
  std::vector<Tensor> tensors;
  for (const Binding& binding : bindings) {
    if (const auto* id = std::get_if<TensorId>(&binding)) tensors.push_back(checker.facts()[*id]);
  }
  return tensors;
}

// Makes `results` depend on `arguments` through one opaque node, as custom functions do.
Bindings attach_node(Checker& checker, const Bindings& arguments, const Bindings& results,
                     GradGraph::Node node) {
  for (const Tensor& argument : tensors_among(checker, arguments)) {
    if (argument.node) node.parents.push_back(*argument.node);
  }
  const bool recorded = !node.parents.empty() && checker.context().records_grad();
  const auto id =
      recorded ? std::optional(checker.facts().graph.add(std::move(node))) : std::nullopt;
  Bindings outputs;
  for (Tensor result : tensors_among(checker, results)) {
    result.read_only = true;
    if (id && is_float(result.dtype)) {
      result.node = id;
      result.leaf = false;
    }
    outputs.emplace_back(checker.add(std::move(result)));
  }
  require(outputs.size() == results.size(), "a function that returns only tensors");
  return outputs;
}

// What a custom function's `save` or `dirty` list names: its parameters and its results.
Bindings listed(const Function& function, const Value& list, const Bindings& arguments,
                const Bindings& results) {
  std::vector<Name> names = function.params;
  append(names, function.returns);
  Bindings all = arguments;
  append(all, results);
  return map_to_vector(list.items(), [&](const Value& item) {
    const auto found = std::ranges::find(names, item.name());
    require(found != names.end(), "save and dirty to name parameters or results");
    return all[found - names.begin()];
  });
}

void check_custom_backward(Checker& checker, const Statement& custom, const Bindings& arguments,
                           const Bindings& results, const Bindings& saved, const Context& forward) {
  Bindings inputs;
  for (const Tensor& result : tensors_among(checker, results)) {
    Tensor gradient = incoming_gradient(checker, result);
    gradient.maybe_none = !custom.flag("materialize_grads") && results.size() > 1;
    inputs.emplace_back(checker.add(std::move(gradient)));
  }
  append(inputs, saved);
  Context context = managed_context(checker, callback_context(checker));
  context.autocast_on = custom.flag("amp") && forward.autocast_on;
  const Bindings gradients =
      checker.invoke(checker.function(custom["backward"].name()), inputs, context);
  require(gradients.size() == arguments.size(), "its backward to return one tensor per parameter");
  const std::vector<Tensor> returned = tensors_among(checker, gradients);
  const std::vector<Tensor> given = tensors_among(checker, arguments);
  require(given.size() == arguments.size() &&
              std::ranges::equal(returned, given, {}, &Tensor::shape, &Tensor::shape),
          "tensor arguments, and gradients of their shapes from its backward");
}

Bindings call_custom(Checker& checker, const Function& function, const Bindings& arguments) {
  const Statement& custom = *function.wrapper("autograd");
  require(function.wrappers.size() == 1, "no other wrapper beside autograd");
  require(custom.flag("amp") || !custom.flag("cast_inputs"), "amp beside cast_inputs");
  Context context = managed_context(checker, checker.context());
  context.grad = false;
  const bool dirties = !custom["dirty"].is_none();
  if (dirties) context.first_writable = checker.context().first_writable;
  Bindings inner = arguments;
  if (custom.flag("cast_inputs") && context.autocast_on) {
    context.autocast_on = false;
    for (Binding& argument : inner) {
      const auto* id = std::get_if<TensorId>(&argument);
      if (id == nullptr || !is_half(checker.facts()[*id].dtype)) continue;
      argument = checker.add(checker.fresh({DType::kF32, checker.facts()[*id].shape}));
    }
  }
  const Bindings results = checker.invoke(function, inner, context);
  for (const Binding& dirty : listed(function, custom["dirty"], inner, results)) {
    require(contains(results, dirty), "each dirty tensor to be returned");
    for (const Tensor& tensor : tensors_among(checker, {dirty})) {
      checker.avoid(tensor.leaf || tensor.view, "marking a leaf or a view dirty");
    }
  }
  const Bindings saved = listed(function, custom["save"], inner, results);
  check_custom_backward(checker, custom, arguments, results, saved, context);
  GradGraph::Node node{.op = custom.op, .context = checker.context(), .once_differentiable = true};
  for (const Tensor& tensor : tensors_among(checker, saved)) {
    checker.avoid(tensor.inference, "saving an inference tensor for backward");
    checker.facts().graph.save(node, tensor);
  }
  return attach_node(checker, arguments, results, std::move(node));
}

// Runs the module's hooks of one direction on the first of `values`.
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

// Backward will run the function again, on the same arguments.
void mark_checkpointed(Checker& checker, const Bindings& arguments, const Bindings& results,
                       bool reentrant, StorageId first_new) {
  const std::vector<Tensor> inputs = tensors_among(checker, arguments);
  checker.avoid(reentrant && std::ranges::none_of(inputs, &Tensor::requires_grad),
                "a reentrant checkpoint that no gradient enters");
  checker.avoid(std::ranges::any_of(inputs, &Tensor::inference), "saving an inference tensor");
  for (const Tensor& result : tensors_among(checker, results)) {
    // Eager would give the old tensor a new history, and can then loop for ever.
    checker.avoid(reentrant && result.storage < first_new,
                  "a checkpoint that returns an old tensor");
  }
  Facts& facts = checker.facts();
  for (const Binding& result : results) {
    const auto* id = std::get_if<TensorId>(&result);
    if (id == nullptr || !facts[*id].node) continue;
    facts[*id].read_only = true;
    GradGraph::Node& node = facts.graph[*facts[*id].node];
    node.plain_backward_only = node.plain_backward_only || reentrant;
    for (const Tensor& input : inputs) facts.graph.save(node, input);
  }
}

void run_call(Checker& checker, const Statement& statement, const Args& /*args*/) {
  const Function& function = checker.function(statement["function"].name());
  Bindings arguments = map_to_vector(statement["arguments"].items(), [&](const Value& item) {
    return item.is<Ref>() ? checker.binding(item.name()) : Binding(item);
  });
  if (function.wrapper("autograd") != nullptr) {
    return checker.define_results(statement, call_custom(checker, function, arguments));
  }
  const Context context = callee_context(checker, function);
  run_module_hooks(checker, function.name, "forward_pre", "backward", arguments, context);
  Bindings results = checker.invoke(function, arguments, context);
  run_module_hooks(checker, function.name, "forward", "backward_pre", results, context);
  if (const Statement* checkpoint = function.wrapper("checkpoint")) {
    mark_checkpointed(checker, arguments, results, checkpoint->flag("use_reentrant"),
                      context.first_writable);
  }
  checker.define_results(statement, results);
}

// The lambdas' parameters start with an underscore, so they cannot hide the hook's name.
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

std::string spell_compile(const Spelling& s) {
  std::string text = "backend=" + s.target().backend_in_python();
  // Other backends would get `mode` as a keyword that they do not know.
  const std::string& mode = s.value("mode").is_none() ? s.target().mode : s.value("mode").word();
  if (s.target().is_inductor() && !mode.empty()) text += ", mode=" + python_quote(mode);
  return text + s.keywords({"dynamic", "fullgraph"});
}

Domain assumptions() { return {Kind::kWords, {}, {"same_as_forward", "off", "bf16", "f16"}}; }

void declare_wrappers(Table& t) {
  t.group("wrapper", Form::kWrapper);
  t.add("compile")
      .option("backward_autocast", "same_as_forward", assumptions())
      .option("dynamic", kNone, {Kind::kFlag, [](Draw& d) { return d.rng().chance(0.75); }})
      .flag("fullgraph")
      .option("mode", kNone, one_of({"default", "reduce-overhead", "max-autotune-no-cudagraphs"}))
      .flag("in_place")
      .spelled(spell_compile);
  t.add("module");
  t.add("checkpoint").flag("use_reentrant").flag("preserve_rng_state", true);
  t.add("autograd")
      .arg("backward", {Kind::kName})
      .option("save", kNone, {Kind::kTensors})
      .option("dirty", kNone, {Kind::kTensors})
      .flag("materialize_grads", true)
      .flag("amp")
      .flag("cast_inputs");
}

}  // namespace

void declare_functions(Table& t) {
  declare_wrappers(t);
  t.group("action", Form::kAction);
  // Written `f(a, b)`. The lifter spells it, since that depends on the function's wrappers.
  t.add("call").arg("function", {Kind::kName}).arg("arguments", {Kind::kOperands}).does(run_call);
  t.add("module_hook")
      .arg("module", {Kind::kName})
      .arg("function", {Kind::kName})
      .arg("when", one_of({"forward_pre", "forward", "backward_pre", "backward"}))
      .does([](Checker& checker, const Statement& statement, const Args&) {
        const Name& module = statement["module"].name();
        require(checker.function(module).wrapper("module") != nullptr, "a module to hook");
        const Function& hook = checker.function(statement["function"].name());
        require(hook.params.size() == 1 && hook.returns.size() == 1,
                "a hook with one parameter and one result");
        require(!checker.in_function(), "module hooks to be registered outside functions");
        checker.facts().module_hooks.emplace(module, statement);
        append_unique(checker.facts().called_functions, module);
        append_unique(checker.facts().called_functions, hook.name);
      })
      .spelled(spell_module_hook);
}

}  // namespace gradiff
