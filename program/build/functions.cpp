#include "program/build/functions.h"

#include <utility>

#include "program/build/moves.h"
#include "program/check/callees.h"
#include "support/containers.h"

namespace gradiff {
namespace {

size_t most_results(const Profile& profile) {
  const bool has_side_results = profile.has(kSharedOperands) || profile.has(kNearMiss);
  return static_cast<size_t>(profile.subgraphs) * (has_side_results ? 6 : 3);
}

// Chooses what a new function returns: the tensor that was computed last, followed by the latest
// few tensors in `body` from which no other result is computed.
std::vector<Name> unused_results(Builder& b, const Block& body) {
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
       name != defined.rend() && ends.size() < most_results(b.profile()); ++name) {
    if (!contains(consumed, *name) && contains(usable, *name)) append_unique(ends, *name);
  }
  return ends;
}

// Turns some of the numbers in the function's body into parameters.
void lift_scalars(Builder& b, Function& function, Statement& call) {
  for_each_statement(function.body, [&](Statement& statement) {
    for (size_t i = 0; i < statement.args.size(); ++i) {
      const Kind kind = statement.op->params[i].domain.kind;
      const bool liftable = (kind == Kind::kNumber || kind == Kind::kOperand) &&
                            statement.args[i].is_number() && !statement.has_default(i);
      if (!liftable || !b.wants(kScalarArgument, 0.6)) continue;
      auto& arguments = call["arguments"].as<Value::List>();
      // Only some numbers get a new parameter. The others reuse the previous number parameter, so
      // that one argument often feeds several ops.
      if (arguments.empty() || arguments.back().is<Ref>() || b.rng().chance(0.6)) {
        function.params.push_back(b.names().next("p"));
        arguments.push_back(statement.args[i]);
      }
      statement.args[i] = Ref{function.params.back()};
    }
  });
}

// Chooses the names that a function reads as globals instead of getting them as arguments.
std::vector<Name> choose_captures(Builder& b, const Function& function, size_t old_inputs) {
  const bool is_module = function.has(Trait::kModule);
  const double share = is_module ? 1 : b.rng().pick({0.0, 0.0, 0.0, 0.5});
  std::vector<Name> captured = b.checker().visible_autocast_objects();
  append(captured, b.checker().visible_objects());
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

// Sometimes makes the function return an extra tensor: an intermediate, an argument or a view of
// either. This tests outputs that depend on each other or share memory.
void add_extra_results(Builder& b, Function& function) {
  b.maybe(kUnusedOutput, 0.6, [&] {
    const Ref earlier = b.any([](const Tensor& t) { return t.requires_grad() && !t.leaf; });
    require(!contains(function.returns, earlier.name), "an intermediate");
    function.returns.push_back(earlier.name);
  });
  // A returned intermediate must be stored, which changes what the compiler can fuse or overwrite.
  while (b.maybe(kSharedOperands, 0.5, [&] {
    const Name earlier = b.any([](const Tensor& t) { return !t.view; }).name;
    require(contains(defined_names(b.block()), earlier) && !contains(function.returns, earlier),
            "an intermediate");
    function.returns.push_back(earlier);
  })) {
  }
  b.maybe(kAliasing, 0.5, [&] {
    Ref extra = b.any([](const Tensor&) { return true; });
    if (b.rng().chance(0.6)) {
      b.emit_any([](const Op& op) { return op.has(Trait::kView); }, {extra});
      extra = {b.cursor()};
    }
    function.returns.push_back(extra.name);
  });
}

}  // namespace

Statement call_new_function(Builder& b, Block wrappers, const Fill& fill,
                            const std::function<void(const Name&)>& before_call) {
  Function function{.name = b.names().next("f"), .wrappers = std::move(wrappers)};
  const size_t old_inputs = b.program().declarations.size();
  Context context = callee_context(b.checker(), function);
  ++context.depth;
  function.body = b.detached(context, [&] {
    fill();
    function.returns = unused_results(b, b.block());
    add_extra_results(b, function);
  });
  require(!function.returns.empty(), "a result");

  Statement call =
      close_over(b.program(), function, choose_captures(b, function, old_inputs), b.names());
  if (function.has(Trait::kCompiles)) lift_scalars(b, function, call);
  const Name name = add_function(b, std::move(function));
  if (before_call) before_call(name);

  const bool shares = b.context().compiled.empty() && b.maybe(kAliasing, 0.4, [&] {
    Statement sharing = call;
    share_memory(b, sharing["arguments"].as<Value::List>());
    call.results = b.emit(sharing);
  });
  if (!shares) call.results = b.emit(call);
  return call;
}

Function define_callback(Builder& b, const Context& context,
                         const std::function<void(Function&)>& fill) {
  Function function{.name = b.names().next("f")};
  function.body = b.detached(context, [&] {
    b.hide_pool();
    fill(function);
  });
  return function;
}

Ref define_function_of(Builder& b, const std::vector<Tensor>& params, const Context& context,
                       const std::function<std::vector<Name>(const std::vector<Name>&)>& fill) {
  Context inner = context;
  ++inner.depth;
  Function defined = define_callback(b, inner, [&](Function& function) {
    for (const Tensor& param : params)
      function.params.push_back(b.placeholder([&](Checker&) { return param; }));
    b.cursor() = function.params.at(0);
    function.returns = fill(function.params);
  });
  return {add_function(b, std::move(defined))};
}

std::vector<Tensor> tensors_named(const Builder& b, const Value::List& arguments) {
  return map_to_vector(arguments, [&](const Value& each) { return b[each.name()]; });
}

Simplification as_plain_call(const Statement& construct, const Value& function,
                             const Value& operands) {
  Statement call = make_call(function.name(), operands.items());
  return [call, results = construct.results](Program& program, const Place& place) {
    const Function* callee = program.function(call["function"].name());
    place.statement() = call;
    place.statement().results = results;
    // A construct may have more results than its function, such as derivatives. The function's
    // first result stands in for those.
    if (callee == nullptr || callee->returns.empty() || callee->returns.size() >= results.size())
      return;
    place.statement().results.resize(callee->returns.size());
    for (size_t i = callee->returns.size(); i < results.size(); ++i)
      replace_uses(program, results[i], results[0]);
  };
}

Name add_function(Builder& b, Function function) {
  b.program().functions.push_back(std::move(function));
  return b.program().functions.back().name;
}

Name gradient_parameter(Builder& b, const TensorType& type, bool maybe_none) {
  return b.placeholder([&](Checker& checker) {
    Tensor gradient = incoming_gradient(checker, type);
    gradient.maybe_none = maybe_none;
    return gradient;
  });
}

void count_calls(Builder& b) {
  Statement counter = make("tensor", {DType::kI64, Shape{}, "zeros"});
  counter.results = {b.names().next("x")};
  b.emit(make("add_", {b.declare(std::move(counter)), 1}));
}

}  // namespace gradiff
