// The transforms of `torch.func`, which are `vmap`, `func_grad`, `vjp` and `jvp`, and `forward_ad`,
// which computes what `jvp` does with dual tensors. Each applies to one of the program's functions.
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

constexpr Feature kTorchFunc{.name = "torch_func",
                             .share = 0.06,
                             .description = "torch.func's vmap, grad, vjp and jvp",
                             .is_costly = true};

constexpr Feature kForwardAD{.name = "forward_ad",
                             .share = 0.02,
                             .description = "forward-mode derivatives with dual tensors",
                             .is_costly = true};

enum class Mode : uint8_t { kReverse, kForward };

// The transforms do not support saved-tensor hooks, on which a checkpoint is built.
void avoid_in_callback(const Checker& checker) {
  checker.avoid(checker.context().in_callback && !checker.context().is_pure,
                "a transform in a callback");
}

// Returns what a function under `vmap` sees of the operands, which lacks the dim `in_dim`.
std::vector<Tensor> without_batch(std::vector<Tensor> operands, int64_t in_dim) {
  for (Tensor& operand : operands) {
    require(operand.rank() > 0, "operands with a dim to map over");
    operand.shape = reduced(operand.shape, {wrap_dim(in_dim, operand.rank())}, false);
    operand.contiguous = false;
  }
  return operands;
}

// `vmap` splits ops such as `addmm` before autocast sees them, which changes their result's dtype.
// So a generated function that is mapped under autocast has no op that autocast casts, but
// `matmul`.
void avoid_split_casts(const Checker& checker, const Name& function, bool has_autocast) {
  const Block& body = checker.function(function).body;
  for_each_statement(
      body, [&](const Statement& each) { has_autocast |= each.has(Trait::kSetsAutocast); });
  for_each_statement(body, [&](const Statement& each) {
    const bool is_cast = has_autocast && each.op->cast_on(checker.device()) != Cast::kKeep;
    checker.avoid(is_cast && each.op != &op_named("matmul"),
                  "an op that vmap splits before autocast");
    if (each.op->find_param("function"))
      avoid_split_casts(checker, each["function"].name(), has_autocast);
  });
}

void run_vmap(Checker& checker, const Statement& vmap, const Args& args) {
  require(args.is_tensor("operands"), "at least one operand");
  avoid_in_callback(checker);
  const int64_t in_dim = args.integer("in_dim");
  const std::vector<Tensor> slices = without_batch(args.tensors("operands"), in_dim);
  const int64_t batch = args.tensor("operands").size(in_dim);
  for (const Tensor& operand : args.tensors("operands"))
    require(operand.size(in_dim) == batch, "operands of one size along in_dim");
  checker.avoid(batch == 0, "an empty batch");
  std::vector<Tensor> results = invoke_on(checker, vmap["function"], slices, pure_context(checker));
  if (checker.is_strict())
    avoid_split_casts(checker, vmap["function"].name(), checker.context().autocast_on);
  for (Tensor& result : results) {
    const int dim = wrap_dim(args.integer("out_dim"), result.rank() + 1);
    result.shape.insert(result.shape.begin() + dim, batch);
    result.distinct_along.reset();
    checker.fresh(result.type());
  }
  define_read_only(checker, vmap, std::move(results));
}

Context differentiating_context(const Checker& checker, Mode mode) {
  Context context = pure_context(checker);
  context.grad = true;
  context.has_tangents |= mode == Mode::kForward;
  return context;
}

// Gives each operand an autograd node of its own, which stands for the transform's tracking of it.
std::vector<Tensor> as_primals(Checker& checker, std::vector<Tensor> operands) {
  require(!operands.empty(), "at least one operand");
  for (Tensor& operand : operands) {
    require(is_float(operand.dtype), "floating operands");
    checker.avoid(operand.overlapping || operand.inference, "an overlapping or inference primal");
    GradGraph::Node node;
    if (operand.node) node.parents.push_back(*operand.node);
    operand.node = checker.facts().graph.add(std::move(node));
    operand.leaf = false;
  }
  return operands;
}

// Runs the function that the statement differentiates, and returns its result as the caller sees
// it. That requires grad only through the caller's own tensors, and not through the transform.
Tensor run_differentiated(Checker& checker, const Statement& statement, const Args& args,
                          Mode mode) {
  checker.avoid(checker.context().inference, "a derivative in inference mode");
  avoid_in_callback(checker);
  const std::vector<Tensor> primals = as_primals(checker, args.tensors("operands"));
  Tensor result = invoke_for_one(checker, statement["function"], primals,
                                 differentiating_context(checker, mode));
  require(is_float(result.dtype), "a function with a floating result");
  const GradGraph& graph = checker.facts().graph;
  const auto reached = result.node ? graph.reachable(*result.node) : std::vector<NodeId>();
  checker.avoid(!contains(reached, primals[0].node), "a result that ignores the first operand");
  const auto is_callers_leaf = [&](NodeId id) {
    return graph[id].parents.empty() && std::ranges::count(primals, id, &Tensor::node) == 0;
  };
  if (!checker.context().records_grad() || std::ranges::none_of(reached, is_callers_leaf))
    result.node.reset();
  result.leaf = !result.node;
  const bool is_differentiated_again = result.node || checker.context().has_tangents;
  for (const NodeId id : reached) {
    checker.avoid(is_differentiated_again && graph[id].once_differentiable,
                  "a missing second derivative");
  }
  return result;
}

// Describes a derivative of `result` with this type. It counts as requiring grad if `result` does,
// although the derivative of a linear function does not.
Tensor derivative_of(Checker& checker, const Tensor& result, const Tensor& like) {
  Tensor derivative = gradient_of(checker, like);
  if (!result.node) return derivative;
  derivative.node =
      checker.facts().graph.add({.parents = {*result.node}, .once_differentiable = true});
  derivative.leaf = false;
  return derivative;
}

std::vector<Tensor> gradients_of(Checker& checker, const Tensor& result, const Args& args) {
  return map_to_vector(args.tensors("operands"), [&](const Tensor& operand) {
    return derivative_of(checker, result, operand);
  });
}

void run_func_grad(Checker& checker, const Statement& statement, const Args& args) {
  const Tensor result = run_differentiated(checker, statement, args, Mode::kReverse);
  require(result.rank() == 0, "a function that returns a scalar");
  define_read_only(checker, statement, gradients_of(checker, result, args));
}

void run_vjp(Checker& checker, const Statement& statement, const Args& args) {
  require(!statement.results.empty(), "names for the results");
  std::vector<Tensor> results{run_differentiated(checker, statement, args, Mode::kReverse)};
  require_shape(args, "cotangent", results[0].shape);
  append(results, gradients_of(checker, results[0], args));
  define_read_only(checker, statement, std::move(results));
}

void run_jvp(Checker& checker, const Statement& statement, const Args& args) {
  require(std::ranges::equal(args.tensors("operands"), args.tensors("tangents"), {}, &Tensor::type,
                             &Tensor::type),
          "a tangent of each operand's dtype and shape");
  checker.avoid(checker.context().has_tangents, "nested forward mode");
  checker.avoid(std::ranges::any_of(args.tensors("tangents"), &Tensor::overlapping),
                "an overlapping tangent");
  const Tensor result = run_differentiated(checker, statement, args, Mode::kForward);
  define_read_only(checker, statement, {result, derivative_of(checker, result, result)});
}

std::string spell_vmap(const Spelling& s) {
  const std::string dims = replace_all(s.keywords({"in_dim", "out_dim"}), "_dim=", "_dims=");
  return fmt::format("torch.func.vmap({}{})({})", s["function"], dims, join(s.items("operands")));
}

std::string spell_func_grad(const Spelling& s) {
  const size_t count = s.items("operands").size();
  const std::string argnums = count == 1 ? "" : fmt::format(", argnums=tuple(range({}))", count);
  return fmt::format("torch.func.grad({}{})({})", s["function"], argnums,
                     join(s.items("operands")));
}

void lift_vjp(PythonWriter& out, const Statement& vjp) {
  const Spelling s = out.spell(vjp);
  out.line(fmt::format("{}, _vjp = torch.func.vjp({}, {})", out.name(vjp.results[0]), s["function"],
                       join(s.items("operands"))));
  const std::vector<Name> gradients(vjp.results.begin() + 1, vjp.results.end());
  out.line(fmt::format("{}, = _vjp({})", out.list(gradients), s["cotangent"]));
}

std::string spell_jvp(const Spelling& s) {
  return fmt::format("torch.func.jvp({}, ({},), ({},))", s["function"], join(s.items("operands")),
                     join(s.items("tangents")));
}

void lift_forward_ad(PythonWriter& out, const Statement& statement) {
  const Spelling s = out.spell(statement);
  std::vector<std::string> duals = s.items("operands");
  const std::vector<std::string> tangents = s.items("tangents");
  for (size_t i = 0; i < std::min(duals.size(), tangents.size()); ++i)
    duals[i] = fmt::format("_fwAD.make_dual({}, {})", duals[i], tangents[i]);
  out.add_import("import torch.autograd.forward_ad as _fwAD");
  out.suite("with _fwAD.dual_level():", [&] {
    out.assign(statement, fmt::format("_fwAD.unpack_dual({}({}))", s["function"], join(duals)));
  });
}

Value::List pick_operands(Builder& b, Ranks ranks = {}) {
  // Each transformed function may draw further transforms, which would otherwise never end.
  require(!b.context().is_pure || b.context().depth <= 2, "at most two nested transforms");
  Value::List operands{b.pick({kFloats, ranks})};
  if (b.rng().chance(0.3)) operands.push_back(b.supply({b.type_of(operands[0])}));
  return operands;
}

// Emits a few ops that depend on all of a function's parameters, and returns their result.
Ref grow_from(Builder& b, const std::vector<Name>& params) {
  if (params.size() > 1) b.apply(b.rng().pick({"mul", "add"}), {Ref{params[0]}, Ref{params[1]}});
  grow(b, static_cast<int>(b.rng().between(1, 3)));
  return {b.cursor()};
}

void add_vmap(Builder& b) {
  const Value::List operands = pick_operands(b, {1});
  const int64_t in_dim = b.rng().chance(0.6) ? 0 : b.axis(b.type_of(operands[0]).rank());
  const Ref function = define_function_of(
      b, without_batch(tensors_named(b, operands), in_dim), pure_context(b.checker()),
      [&](const auto& params) { return std::vector{grow_from(b, params).name}; });
  b.emit(make("vmap", {function, operands, in_dim, b.rng().pick({0, 0, -1})}));
}

// Defines a function to differentiate, and sets `result` to the type of what it returns.
Ref define_differentiated(Builder& b, const Value::List& operands, Mode mode, bool is_loss,
                          TensorType& result) {
  const std::vector<Tensor> primals = tensors_named(b, operands);
  return define_function_of(b, primals, differentiating_context(b.checker(), mode),
                            [&](const auto& params) {
                              Ref y = grow_from(b, params);
                              if (is_loss) y = b.apply("sum", {b.apply("sin", {y})});
                              result = b.type_of(y);
                              return std::vector{y.name};
                            });
}

// Continues from `base + derivative`. Only PyTorch knows whether a derivative requires grad, so the
// generator must not start a backward pass from one alone.
void continue_with(Builder& b, const Value& base, const std::vector<Name>& derivatives) {
  Value sum = base;
  for (const Name& derivative : derivatives) {
    b.reserve(derivative);
    const bool matches_base = b[derivative].requires_grad() == b[base.name()].requires_grad();
    sum = b.apply("add",
                  {sum, matches_base ? Ref{derivative} : b.apply("detach", {Ref{derivative}})});
  }
}

Ref new_direction(Builder& b, const TensorType& type) {
  return b.new_input({.type = type, .differentiable = false});
}

void add_func_grad(Builder& b) {
  const Value::List operands = pick_operands(b);
  TensorType loss;
  const Ref function = define_differentiated(b, operands, Mode::kReverse, true, loss);
  continue_with(b, operands[0], b.emit(make("func_grad", {function, operands})));
}

void add_vjp(Builder& b) {
  const Value::List operands = pick_operands(b);
  TensorType type;
  const Ref function = define_differentiated(b, operands, Mode::kReverse, false, type);
  const std::vector<Name> results =
      b.emit(make("vjp", {function, operands, new_direction(b, type)}));
  continue_with(b, operands[0], {results.begin() + 1, results.end()});
}

void add_forward_mode(Builder& b, bool with_dual_tensors) {
  const Value::List operands = pick_operands(b);
  TensorType type;
  const Ref function = define_differentiated(b, operands, Mode::kForward, false, type);
  const Value::List tangents = map_to_vector(
      operands, [&](const Value& operand) { return Value(new_direction(b, b.type_of(operand))); });
  const std::vector<Name> results =
      b.emit(make(with_dual_tensors ? "forward_ad" : "jvp", {function, operands, tangents}));
  if (!with_dual_tensors) return continue_with(b, Ref{results[0]}, {results[1]});
  // Eager cannot differentiate a dual tensor's tangent if it has passed through `softmax` or the
  // like, whose forward formulas overwrite a saved tensor.
  b.reserve(results[1]);
  b.apply("add", {Ref{results[0]}, b.apply("detach", {Ref{results[1]}})});
}

Op& declare_transform(Table& t, const std::string& name) {
  return t.add(name)
      .arg("function", {Kind::kName})
      .arg("operands", {Kind::kTensors})
      .simplified([](const Statement& s) {
        return std::vector{as_plain_call(s, s["function"], s["operands"])};
      });
}

Op& declare_forward_mode(Table& t, const std::string& name) {
  return declare_transform(t, name)
      .arg("tangents", {Kind::kTensors})
      .does(run_jvp)
      .counts_results([](const Statement&, const Checker&) { return size_t{2}; });
}

}  // namespace

void declare_transforms(Table& t) {
  t.group("transform", Form::kAction);
  declare_transform(t, "vmap")
      .option("in_dim", 0, {Kind::kInteger})
      .option("out_dim", 0, {Kind::kInteger})
      .with(Trait::kPure)
      .does(run_vmap)
      .counts_results([](const Statement& s, const Checker& checker) {
        return checker.function(s["function"].name()).returns.size();
      })
      .spelled(spell_vmap);
  declare_transform(t, "func_grad")
      .with(Trait::kPure)
      .does(run_func_grad)
      .counts_results(
          [](const Statement& s, const Checker&) { return s["operands"].items().size(); })
      .spelled(spell_func_grad);
  declare_transform(t, "vjp")
      .arg("cotangent", {Kind::kTensor})
      .with(Trait::kPure)
      .does(run_vjp)
      .counts_results(
          [](const Statement& s, const Checker&) { return 1 + s["operands"].items().size(); })
      .lifted(lift_vjp);
  declare_forward_mode(t, "jvp").with(Trait::kPure).spelled(spell_jvp);
  declare_forward_mode(t, "forward_ad").lifted(lift_forward_ad);

  t.generate(Slot::kInsteadOfOp, kTorchFunc, 0.12, add_vmap);
  t.generate(Slot::kInsteadOfOp, kTorchFunc, 0.08, add_func_grad);
  t.generate(Slot::kInsteadOfOp, kTorchFunc, 0.06, add_vjp);
  t.generate(Slot::kInsteadOfOp, kTorchFunc, 0.08, [](Builder& b) { add_forward_mode(b, false); });
  t.generate(Slot::kInsteadOfOp, kForwardAD, 0.3, [](Builder& b) { add_forward_mode(b, true); });
}

}  // namespace gradiff
