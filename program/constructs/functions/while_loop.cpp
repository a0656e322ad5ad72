// `ys = while_loop(count, body, [xs])`, which is a `torch.while_loop` that applies `body` as many
// times as the tensor `count` says. The construct keeps the counter itself, so that no mutation or
// reduction can make the loop endless.
#include <fmt/core.h>

#include <algorithm>

#include "program/build/functions.h"
#include "program/build/moves.h"
#include "program/check/callees.h"
#include "program/language/compilation.h"
#include "program/language/table.h"
#include "program/python/writer.h"
#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

constexpr Feature kWhileLoop{.name = "while_loop",
                             .share = 0.025,
                             .description = "torch.while_loop, whose length depends on a tensor",
                             .is_costly = true};

constexpr int64_t kMostIterations = 16;

void run_while_loop(Checker& checker, const Statement& loop, const Args& args) {
  require(args.x().type() == TensorType{DType::kI64, {}}, "a count of type i64[]");
  checker.avoid(args.x().index_bound == 0 || args.x().index_bound > kMostIterations,
                "a count that may be large");
  require(!loop.results.empty(), "names for the results");
  const std::vector<Tensor>& carried = args.tensors("carried");
  const Context context = pure_context(checker);
  const std::vector<Tensor> results = invoke_on(checker, loop["body"], carried, context);
  require(std::ranges::equal(carried, results, {}, &Tensor::type, &Tensor::type),
          "a body whose results have the dtypes and shapes of its arguments");
  // The whole loop is one autograd node, which has no second derivative.
  GradGraph::Node node{.context = checker.context(), .once_differentiable = true};
  Bindings sources, outputs;
  for (size_t i = 0; i < carried.size(); ++i) {
    checker.avoid(results[i].storage < context.first_writable,
                  "a body that returns an outer tensor");
    checker.avoid(std::ranges::count(carried, carried[i].storage, &Tensor::storage) > 1 ||
                      std::ranges::count(results, results[i].storage, &Tensor::storage) > 1,
                  "carried tensors that share memory");
    // PyTorch requires each iteration to keep the strides and `requires_grad` of what it carries.
    checker.avoid(!carried[i].contiguous || !results[i].contiguous, "strides that may change");
    checker.avoid(checker.context().records_grad() &&
                      carried[i].requires_grad() != results[i].requires_grad(),
                  "a body that changes requires_grad");
    // Eager stacks the iterations' values, and the CPU's autocast refuses the other half dtype.
    checker.avoid(is_half(carried[i].dtype) &&
                      checker.context().autocast().value_or(carried[i].dtype) != carried[i].dtype,
                  "a half dtype that autocast cannot promote");
    checker.facts().graph.save(node, carried[i]);
    append<Binding>(sources, {checker.add(carried[i]), checker.add(results[i])});
    outputs.emplace_back(checker.add(checker.fresh(results[i].type())));
  }
  checker.define_results(loop, attach_node(checker, sources, outputs, std::move(node)));
}

void lift_while_loop(PythonWriter& out, const Statement& loop) {
  const Spelling s = out.spell(loop);
  out.line(
      fmt::format("_, {0} = torch.while_loop(\n"
                  "    lambda _i, *_xs: _i < {1},\n"
                  "    lambda _i, *_xs: (_i + 1, {2}{3}(*_xs)),\n"
                  "    (torch.zeros_like({1}), {4}),\n)",
                  out.list(loop.results), s["count"], loop.results.size() > 1 ? "*" : "", s["body"],
                  join(s.items("carried"))));
}

void add_while_loop(Builder& b) {
  Value::List carried{b.pick({kFloats})};
  if (b.rng().chance(0.3)) carried.push_back(b.apply("sin", {carried[0]}));
  for (Value& each : carried) {
    if (!b[each.name()].contiguous) each = b.apply("clone", {b.apply("contiguous", {each})});
  }
  const Ref count = b.new_input({.type = {DType::kI64, {}}, .index_bound = 5});
  const auto fill = [&](const std::vector<Name>& params) {
    if (params.size() > 1) b.apply("add", {Ref{params[0]}, Ref{params[1]}});
    std::vector results{grow_pointwise(b, static_cast<int>(b.rng().between(1, 3))).name};
    if (params.size() > 1) results.push_back(b.apply("mul", {Ref{params[1]}, 0.5}).name);
    return results;
  };
  const Ref body =
      define_function_of(b, tensors_named(b, carried), pure_context(b.checker()), fill);
  b.emit(make("while_loop", {count, body, carried}));
}

}  // namespace

void declare_while_loop(Table& t) {
  t.group("action", Form::kAction);
  t.add("while_loop")
      .arg("count", {Kind::kTensor})
      .arg("body", {Kind::kName})
      .arg("carried", {Kind::kTensors})
      .does(run_while_loop)
      .counts_results(
          [](const Statement& s, const Checker&) { return s["carried"].items().size(); })
      .lifted(lift_while_loop)
      .compiles([](const Statement&, Compilation& summary) { summary.graphs += 2; })
      .simplified([](const Statement& s) {
        return std::vector{as_plain_call(s, s["body"], s["carried"])};
      });
  t.generate(Slot::kInsteadOfOp, kWhileLoop, 0.3, add_while_loop);
}

}  // namespace gradiff
