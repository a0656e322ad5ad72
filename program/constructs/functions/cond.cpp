// `y = cond(predicate, if_true, if_false, [a, b])`, which is `torch.cond`: a branch on a tensor's
// value that the compiler keeps in the graph.
#include <algorithm>
#include <array>

#include "program/build/functions.h"
#include "program/build/moves.h"
#include "program/check/callees.h"
#include "program/language/compilation.h"
#include "program/language/table.h"
#include "support/containers.h"

namespace gradiff {
namespace {

constexpr Feature kCond{.name = "cond",
                        .share = 0.04,
                        .description = "torch.cond, a branch on a tensor's value",
                        .is_costly = true};

constexpr std::array kBranches{"if_true", "if_false"};

// Checks one branch of a `cond` and returns its results. PyTorch captures a branch as a single
// graph, which must neither write to nor return a tensor that was made outside the branch.
Bindings run_branch(Checker& checker, const Value& name, const Bindings& operands) {
  const Function& branch = checker.function(name.name());
  require(branch.wrappers.empty(), "branches without wrappers");
  Context context = as_callback(checker, checker.context());
  context.fullgraph = true;
  Bindings results = checker.invoke(branch, operands, context);
  const std::vector<Tensor> tensors = tensors_among(checker, results);
  require(!results.empty() && tensors.size() == results.size(), "branches that return tensors");
  for (const Tensor& result : tensors) {
    checker.avoid(result.storage < context.first_writable, "a branch that returns an outer tensor");
    checker.avoid(std::ranges::count(tensors, result.storage, &Tensor::storage) > 1,
                  "a branch whose results share memory");
  }
  return results;
}

void run_cond(Checker& checker, const Statement& cond, const Args& args) {
  require(args.x().dtype == DType::kBool && args.x().numel() == 1, "a predicate of one bool");
  const std::vector<Tensor>& tensors = args.tensors("operands");
  for (const Tensor& operand : tensors) {
    checker.avoid(std::ranges::count(tensors, operand.storage, &Tensor::storage) > 1,
                  "operands that share memory");
  }
  const Bindings operands = map_to_vector(
      cond["operands"].items(), [&](const Value& each) { return checker.binding(each.name()); });
  const Bindings if_true = run_branch(checker, cond["if_true"], operands);
  Bindings either = run_branch(checker, cond["if_false"], operands);
  require(std::ranges::equal(tensors_among(checker, if_true), tensors_among(checker, either), {},
                             &Tensor::type, &Tensor::type),
          "branches whose results have the same dtypes and shapes");

  // The whole `cond` is one autograd node. Its backward runs the chosen branch again, so it saves
  // the operands, and it has no second derivative.
  GradGraph::Node node{.context = checker.context(), .once_differentiable = true};
  for (const Tensor& operand : tensors) checker.facts().graph.save(node, operand);
  append(either, if_true);
  checker.define_results(cond, attach_node(checker, either, if_true, std::move(node)));
}

size_t count_cond_results(const Statement& cond, const Checker& checker) {
  return checker.function(cond["if_true"].name()).returns.size();
}

// Removes an operand, and the parameter that each branch has for it.
void drop_operand(Program& program, Statement& cond, ptrdiff_t index) {
  auto& operands = cond["operands"].as<Value::List>();
  for (const char* branch : kBranches) {
    // The checker never sees a function that is not called, so a branch may not exist there.
    Function* function = program.function(cond[branch].name());
    if (function != nullptr && function->params.size() == operands.size())
      function->params.erase(function->params.begin() + index);
  }
  operands.erase(operands.begin() + index);
}

// Lists the reducer's edits for a `cond`, boldest first: replace it with a plain call of one
// branch, use one branch for both outcomes, or remove an operand.
std::vector<Simplification> simplify_cond(const Statement& cond) {
  std::vector<Simplification> edits = map_to_vector(kBranches, [&](const char* branch) {
    return as_plain_call(cond, cond[branch], cond["operands"]);
  });
  for (const char* branch : kBranches) {
    edits.emplace_back([kept = cond[branch]](Program&, const Place& place) {
      for (const char* each : kBranches) place.statement()[each] = kept;
    });
  }
  for (ptrdiff_t i = 0; i < std::ssize(cond["operands"].items()); ++i) {
    edits.emplace_back(
        [i](Program& program, const Place& place) { drop_operand(program, place.statement(), i); });
  }
  return edits;
}

// Defines a function to serve as a branch of `cond`, and returns its name. The function applies
// pointwise ops to its first operand, so any two such branches give one dtype and shape.
Ref define_branch(Builder& b, const std::vector<Tensor>& operands) {
  return define_function_of(b, operands, as_callback(b.checker(), b.context()), [&](const auto&) {
    return std::vector{grow_pointwise(b, static_cast<int>(b.rng().between(1, 3))).name};
  });
}

void add_cond(Builder& b) {
  Value::List operands{b.pick({kFloats})};
  if (b.rng().chance(0.5)) operands.push_back(b.supply({b.type_of(operands[0])}));
  // The predicate reads an input, because rounding in a computed value could flip the branch.
  const Ref selector = b.new_input({.type = {DType::kF32, {}}, .differentiable = false});
  const Ref predicate = b.apply("gt", {selector, 0});
  const std::vector<Tensor> tensors = tensors_named(b, operands);
  const Ref if_true = define_branch(b, tensors);
  const Ref if_false = define_branch(b, tensors);
  b.emit(make("cond", {predicate, if_true, if_false, operands}));
}

}  // namespace

void declare_cond(Table& t) {
  t.group("action", Form::kAction);
  t.add("cond", "torch.cond({predicate}, {if_true}, {if_false}, {operands})")
      .arg("predicate", {Kind::kTensor})
      .arg("if_true", {Kind::kName})
      .arg("if_false", {Kind::kName})
      .arg("operands", {Kind::kTensors})
      .does(run_cond)
      .counts_results(count_cond_results)
      .compiles([](const Statement&, Compilation& summary) { summary.graphs += 2; })
      .simplified(simplify_cond);
  t.generate(Slot::kInsteadOfOp, kCond, 0.3, add_cond);
}

}  // namespace gradiff
