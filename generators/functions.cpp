// Functions: compiled ones, modules, custom autograd functions and hooks.
#include <algorithm>

#include "generators/moves.h"
#include "program/check/callees.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using enum Feature;

// For each strand.
constexpr size_t kMostResults = 3;

// The latest results that nothing in `body` goes on to use, with the cursor first.
std::vector<Name> loose_ends(Builder& b, const Block& body) {
  std::vector<Name> consumed;
  for_each_statement(body, [&](const Statement& statement) {
    if (statement.results.empty()) return;
    for_each_use(statement, [&](const Name& used) { consumed.push_back(used); });
  });
  const std::vector<Name> defined = defined_names(body);
  const std::vector<Name> usable = b.pool([](const Tensor&) { return true; });
  std::vector<Name> ends;
  if (contains(defined, b.cursor()) && contains(usable, b.cursor())) ends.push_back(b.cursor());
  for (auto name = defined.rbegin();
       name != defined.rend() && ends.size() < kMostResults * b.profile().selection->subgraphs;
       ++name) {
    if (!contains(consumed, *name) && contains(usable, *name)) append_unique(ends, *name);
  }
  return ends;
}

// Turns some of the body's numbers into parameters.
void lift_scalars(Builder& b, Function& function, Statement& call) {
  for_each_statement(function.body, [&](Statement& statement) {
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const Kind kind = statement.op->params[i].domain.kind;
      const bool liftable = (kind == Kind::kNumber || kind == Kind::kOperand) &&
                            statement.args[i].is_number() && !statement.has_default(i);
      if (!liftable || !b.wants(kScalarArgument, 0.6)) continue;
      auto& arguments = call["arguments"].as<Value::List>();
      // One parameter often serves several ops.
      if (arguments.empty() || arguments.back().is<Ref>() || b.rng().chance(0.6)) {
        function.params.push_back(b.names().next("p"));
        arguments.push_back(statement.args[i]);
      }
      statement.args[i] = Ref{function.params.back()};
    }
  });
}

// The names that a function reads as globals instead of getting them as arguments.
std::vector<Name> choose_captures(Builder& b, const Function& function, size_t old_inputs) {
  const bool is_module = function.wrapper("module") != nullptr;
  const double share = is_module ? 1 : b.rng().pick({0.0, 0.0, 0.0, 0.5});
  std::vector<Name> captured = b.checker().visible_autocast_objects();
  bool first = true;
  for (const Name& name : free_names(function)) {
    Statement* input = find_input(b.program(), name);
    if (b.program().function(name) != nullptr || std::exchange(first, false) || input == nullptr)
      continue;
    const bool is_new = input >= b.program().declarations.data() + old_inputs;
    if (!b.rng().chance(share) || (is_module && !is_new)) continue;
    captured.push_back(name);
    if (is_module) (*input)["parameter"] = input->flag("requires_grad");
  }
  return captured;
}

Name add_function(Builder& b, Function function) {
  b.program().functions.push_back(std::move(function));
  return b.program().functions.back().name;
}

// A function that autograd calls. Whatever else `fill` uses are inputs, which it reads as globals.
Name define_callback(Builder& b, const std::function<void(Function&)>& fill) {
  Function function{.name = b.names().next("f")};
  function.body = b.detached(callback_context(b.checker()), [&] {
    b.hide_pool();
    fill(function);
  });
  return add_function(b, std::move(function));
}

Name gradient_parameter(Builder& b, const TensorType& type, bool maybe_none = false) {
  return b.placeholder([&](Checker& checker) {
    Tensor gradient = incoming_gradient(checker, type);
    gradient.maybe_none = maybe_none;
    return gradient;
  });
}

// Makes the hook's calls visible, as a tensor that both sides must agree on.
void count_calls(Builder& b) {
  Statement counter = make("tensor", {DType::kI64, Shape{}, "zeros"});
  counter.results = {b.names().next("x")};
  b.emit(make("add_", {b.declare(std::move(counter)), 1}));
}

// The gradient need not be the true one: both sides must only run the same code.
Name define_custom_backward(Builder& b, const Types& results, const Types& saved,
                            const Types& params, bool materialize) {
  return define_callback(b, [&](Function& backward) {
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
    if (params.size() == 2) {
      const Ref left = b.apply("matmul", {gradient, b.apply("t", {saved_like_gradient(1)})});
      const Ref right = b.apply("matmul", {b.apply("t", {saved_like_gradient(0)}), gradient});
      backward.returns = {left.name, right.name};
    } else {
      backward.returns = {saved.empty() ? gradient.name
                                        : b.apply("mul", {gradient, saved_like_gradient(0)}).name};
    }
  });
}

}  // namespace

Statement call_new_function(Builder& b, Block wrappers, const Fill& fill) {
  Function function{.name = b.names().next("f"), .wrappers = std::move(wrappers)};
  const size_t old_inputs = b.program().declarations.size();
  Context context = callee_context(b.checker(), function);
  ++context.depth;
  function.body = b.detached(context, [&] {
    fill();
    function.returns = loose_ends(b, b.block());
    b.maybe(kUnusedOutput, 0.6, [&] {
      const Ref earlier = b.any([](const Tensor& t) { return t.requires_grad() && !t.leaf; });
      require(!contains(function.returns, earlier.name), "an intermediate");
      function.returns.push_back(earlier.name);
    });
    // An intermediate or an argument as a further result, or a view of one.
    b.maybe(kAliasing, 0.5, [&] {
      Ref extra = b.any([](const Tensor&) { return true; });
      if (b.rng().chance(0.6)) {
        b.emit_any([](const Op& op) { return op.has(Trait::kView); }, {extra});
        extra = {b.cursor()};
      }
      function.returns.push_back(extra.name);
    });
  });
  require(!function.returns.empty(), "a result");
  Statement call =
      close_over(b.program(), function, choose_captures(b, function, old_inputs), b.names());
  if (function.wrapper("compile") != nullptr) lift_scalars(b, function, call);
  const bool is_module = function.wrapper("module") != nullptr;
  const Name name = add_function(b, std::move(function));
  if (is_module && b.context().compiled.empty() && !b.context().managed) {
    b.maybe(kModuleHook, 0.6, [&] { add_module_hook(b, name); });
  }
  const bool overlaps = b.context().compiled.empty() && b.maybe(kAliasing, 0.4, [&] {
    Statement overlapping = call;
    overlap_arguments(b, overlapping["arguments"].as<Value::List>());
    call.results = b.emit(overlapping);
  });
  if (!overlaps) call.results = b.emit(call);
  return call;
}

Statement draw_compile(Builder& b) {
  return b.wants(kCompileOptions, 0.9) ? b.draw(op_named("compile")) : make("compile");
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

  Function forward{.name = b.names().next("f")};
  Types results;
  Context context = b.context();
  context.grad = false;
  forward.body = b.detached(context, [&] {
    b.hide_pool();
    for (const TensorType& type : params) {
      forward.params.push_back(
          b.placeholder([&](Checker& checker) { return checker.fresh(type); }));
    }
    const Ref first{forward.params[0]};
    if (is_product) b.apply("matmul", {first, Ref{forward.params[1]}});
    if (dirties) b.emit(make("mul_", {first, 2}));
    forward.returns = {dirties ? first.name : grow_pointwise(b, 1).name};
    if (rng.chance(0.3)) forward.returns.push_back(grow_pointwise(b, 1).name);
    for (const Name& name : forward.returns) results.push_back(b[name].type());
  });

  std::vector<Name> saved = forward.params;
  if (!is_product && rng.chance(0.5)) saved = {forward.returns[0]};
  if (!is_product && rng.chance(0.3)) saved.clear();
  const bool materialize = rng.chance(0.6);
  const Name backward =
      define_custom_backward(b, results, saved.empty() ? Types{} : params, params, materialize);
  const bool amp = rng.chance(0.5);
  forward.wrappers = {make("autograd", {Ref{backward}},
                           {{"save", saved.empty() ? kNone : refs(saved)},
                            {"dirty", dirties ? refs({forward.params[0]}) : kNone},
                            {"materialize_grads", materialize},
                            {"amp", amp},
                            {"cast_inputs", amp && !dirties && rng.chance(0.5)}})};
  b.emit(make_call(add_function(b, std::move(forward)), std::move(arguments)));
}

void add_tensor_hook(Builder& b) {
  const Ref tensor = b.any([](const Tensor& t) { return t.requires_grad(); });
  const TensorType type = b.type_of(tensor);
  const bool after_accumulation =
      b[tensor.name].leaf && b.context().compiled.empty() && b.rng().chance(0.4);
  const Name hook = define_callback(b, [&](Function& function) {
    function.params = {gradient_parameter(b, type)};
    if (!after_accumulation) function.returns = {grow_pointwise(b, 1).name};
    if (after_accumulation || b.rng().chance(0.5)) count_calls(b);
  });
  b.emit(make(after_accumulation ? "post_accumulate_hook" : "hook", {tensor, Ref{hook}}));
}

void add_module_hook(Builder& b, const Name& module) {
  // The module's types are not known here, so the hook suits any floating tensor.
  const Name hook = define_callback(b, [&](Function& function) {
    function.params = {gradient_parameter(b, {DType::kF32, {2}})};
    function.returns = {b.apply("mul", {Ref{function.params[0]}, b.rng().pick({-1, 2, 3})}).name};
    if (b.rng().chance(0.3)) count_calls(b);
  });
  b.emit(b.draw(op_named("module_hook"), {Ref{module}, Ref{hook}}));
}

}  // namespace gradiff
