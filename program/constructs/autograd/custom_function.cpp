// The `autograd` wrapper, which makes a function the forward of a `torch.autograd.Function`.
#include <fmt/core.h>

#include <algorithm>

#include "program/build/functions.h"
#include "program/build/moves.h"
#include "program/check/callees.h"
#include "program/language/table.h"
#include "program/python/writer.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr Feature kCustomFunction{
    .name = "custom_function",
    .share = 0.12,
    .description = "autograd.Function, with custom_fwd and mark_dirty",
    .is_costly = true};

// Looks up each name in a custom function's `save` or `dirty` option. Each must be one of the
// function's parameters or results, and yields the matching entry of `arguments` or `results`.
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
  Context context = as_callback(checker, backward_context(checker));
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

// `custom_fwd(cast_inputs=torch.float32)` converts half-precision arguments and turns autocast off.
Bindings cast_to_float32(Checker& checker, Bindings arguments) {
  for (Binding& argument : arguments) {
    const auto* id = std::get_if<TensorId>(&argument);
    if (id == nullptr || !is_half(checker.facts()[*id].dtype)) continue;
    argument = checker.add(checker.fresh({DType::kF32, checker.facts()[*id].shape}));
  }
  return arguments;
}

void enter_custom(Context& context, const Statement& custom, const Function& function,
                  const Checker& checker) {
  require(function.wrappers.size() == 1, "no other wrapper beside autograd");
  require(custom.flag("amp") || !custom.flag("cast_inputs"), "amp beside cast_inputs");
  context = as_callback(checker, context);
  context.grad = false;
  if (!custom["dirty"].is_none()) context.first_writable = checker.context().first_writable;
}

void invoke_custom(Checker& checker, const Statement& custom, Call& call) {
  const bool casts = custom.flag("cast_inputs") && std::exchange(call.context.autocast_on, false);
  const Bindings inner = casts ? cast_to_float32(checker, call.arguments) : call.arguments;
  const Bindings results = checker.invoke(call.function, inner, call.context);

  for (const Binding& dirty : listed(call.function, custom["dirty"], inner, results)) {
    require(contains(results, dirty), "each dirty tensor to be returned");
    for (const Tensor& tensor : tensors_among(checker, {dirty})) {
      checker.avoid(tensor.leaf || tensor.view, "marking a leaf or a view dirty");
    }
  }
  const Bindings saved = listed(call.function, custom["save"], inner, results);
  check_custom_backward(checker, custom, call.arguments, results, saved, call.context);

  GradGraph::Node node{.op = custom.op, .context = checker.context(), .once_differentiable = true};
  for (const Tensor& tensor : tensors_among(checker, saved)) {
    checker.avoid(tensor.inference, "saving an inference tensor for backward");
    checker.facts().graph.save(node, tensor);
  }
  call.results = attach_node(checker, call.arguments, results, std::move(node));
}

void define_custom(PythonWriter& out, const Statement& custom, const Function& function) {
  const Spelling s = out.spell(custom);
  std::vector<std::string> closing;
  if (!custom.flag("materialize_grads")) closing.emplace_back("ctx.set_materialize_grads(False)");
  for (const auto& [param, method] :
       {std::pair{"dirty", "mark_dirty"}, {"save", "save_for_backward"}}) {
    if (!s.items(param).empty())
      closing.push_back(fmt::format("ctx.{}({})", method, join(s.items(param))));
  }
  out.suite(fmt::format("class {}(torch.autograd.Function):", out.name(function.name)), [&] {
    out.line("@staticmethod");
    if (custom.flag("amp")) {
      out.line(s.fill("@torch.amp.custom_fwd(device_type={device}") +
               (custom.flag("cast_inputs") ? ", cast_inputs=torch.float32)" : ")"));
    }
    out.write_def("forward", "ctx", function, closing);
    out.line("\n@staticmethod");
    if (custom.flag("amp")) out.line(s.fill("@torch.amp.custom_bwd(device_type={device})"));
    out.suite("def backward(ctx, *grads):", [&] {
      out.line(s.fill(custom["save"].items().empty()
                          ? "return {backward}(*grads)"
                          : "return {backward}(*grads, *ctx.saved_tensors)"));
    });
  });
}

// Emits the body of a custom function's backward. It need not compute the true gradient, because
// eager and compiled runs must agree whatever it computes.
void fill_custom_backward(Builder& b, Function& backward, const Types& results, const Types& saved,
                          bool is_product, bool materialize) {
  for (const TensorType& type : results) {
    backward.params.push_back(gradient_parameter(b, type, !materialize && results.size() > 1));
  }
  Ref gradient{backward.params[0]};
  for (size_t i = 0; i < results.size() && results.size() > 1; ++i) {
    Ref part{backward.params[i]};
    if (!materialize)
      part = b.apply("or_else", {part, b.apply("ones", {results[i].shape, results[i].dtype})});
    gradient = i == 0 ? part : b.apply("add", {gradient, part});
  }
  for (const TensorType& type : saved) backward.params.push_back(gradient_parameter(b, type));
  b.cursor() = gradient.name;
  gradient = grow_pointwise(b, 1);

  const auto saved_like_gradient = [&](size_t index) {
    return b.apply("type_as", {Ref{backward.params[results.size() + index]}, gradient});
  };
  if (is_product) {
    const Ref left = b.apply("matmul", {gradient, b.apply("t", {saved_like_gradient(1)})});
    const Ref right = b.apply("matmul", {b.apply("t", {saved_like_gradient(0)}), gradient});
    backward.returns = {left.name, right.name};
  } else {
    backward.returns = {saved.empty() ? gradient.name
                                      : b.apply("mul", {gradient, saved_like_gradient(0)}).name};
  }
}

void add_custom_function(Builder& b) {
  Rng& rng = b.rng();
  const bool is_product = rng.chance(0.4);
  const bool dirties = !is_product && rng.chance(0.2);
  Value::List arguments{b.pick({kFloats, is_product ? Ranks{2, 2} : Ranks{}})};
  const TensorType input = b.type_of(arguments[0]);
  if (dirties) arguments[0] = b.apply("clone", {arguments[0]});
  if (is_product) arguments.push_back(b.supply({{input.dtype, {input.size(1), b.size()}}}));
  const Types params = map_to_vector(arguments, [&](const Value& each) { return b.type_of(each); });

  Types results;
  Context context = b.context();
  context.grad = false;
  Function forward = define_callback(b, context, [&](Function& function) {
    for (const TensorType& type : params) {
      function.params.push_back(
          b.placeholder([&](Checker& checker) { return checker.fresh(type); }));
    }
    const Ref first{function.params[0]};
    if (is_product) b.apply("matmul", {first, Ref{function.params[1]}});
    if (dirties) b.emit(make("mul_", {first, 2}));
    function.returns = {dirties ? first.name : grow_pointwise(b, 1).name};
    if (rng.chance(0.3)) function.returns.push_back(grow_pointwise(b, 1).name);
    for (const Name& name : function.returns) results.push_back(b[name].type());
  });

  std::vector<Name> saved = forward.params;
  if (!is_product && rng.chance(0.5)) saved = {forward.returns[0]};
  if (!is_product && rng.chance(0.3)) saved.clear();
  const bool materialize = rng.chance(0.6);
  Function backward = define_callback(b, backward_context(b.checker()), [&](Function& function) {
    fill_custom_backward(b, function, results, saved.empty() ? Types{} : params, is_product,
                         materialize);
  });
  const bool amp = rng.chance(0.5);
  forward.wrappers = {make("autograd", {Ref{add_function(b, std::move(backward))}},
                           {{"save", saved.empty() ? kNone : refs(saved)},
                            {"dirty", dirties ? refs({forward.params[0]}) : kNone},
                            {"materialize_grads", materialize},
                            {"amp", amp},
                            {"cast_inputs", amp && !dirties && rng.chance(0.5)}})};
  b.emit(make_call(add_function(b, std::move(forward)), std::move(arguments)));
}

}  // namespace

void declare_custom_function(Table& t) {
  t.group("wrapper", Form::kWrapper);
  t.add("autograd")
      .arg("backward", {Kind::kName})
      .option("save", kNone, {Kind::kTensors})
      .option("dirty", kNone, {Kind::kTensors})
      .flag("materialize_grads", true)
      .flag("amp")
      .flag("cast_inputs")
      .with(Trait::kCustomBackward)
      .titled("a custom `autograd.Function`")
      .wraps({.enter = enter_custom,
              .invoke = invoke_custom,
              .define = define_custom,
              .call = [](PythonWriter&, const Statement&, PythonCall& call) {
                call.callee += ".apply";
              }});
  t.generate(Slot::kInsteadOfOp, kCustomFunction, 0.3, add_custom_function);
}

}  // namespace gradiff
