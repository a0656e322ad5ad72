#include "program/check/tensor_op.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/ir/autocast_policy.h"
#include "program/language/rules.h"
#include "support/containers.h"

namespace gradiff {
namespace {

std::vector<Tensor> operands_of(const Args& args) {
  std::vector<Tensor> operands;
  for (const Args::Argument& argument : args.all()) append(operands, argument.tensors);
  return operands;
}

void apply_autocast(Args& args, Cast cast, DType lower) {
  if (cast == Cast::kKeep) return;
  DType target = cast == Cast::kFloat32 ? DType::kF32 : lower;
  for (const Tensor& operand : operands_of(args)) {
    if (cast != Cast::kWidest || !is_autocast_eligible(operand.dtype) || operand.dtype == lower)
      continue;
    args.avoid(operand.dtype != DType::kF32, "a half dtype that autocast cannot promote");
    target = DType::kF32;
  }
  for (Args::Argument& argument : args.all()) {
    for (Tensor& tensor : argument.tensors) {
      if (is_autocast_eligible(tensor.dtype)) tensor.dtype = target;
    }
  }
}

void require_input(const Input& input, const Args& args) {
  require_dtype(args, "x", input.dtypes);
  for (const Tensor& operand : operands_of(args)) {
    if (!(input.dtypes | kCommonDTypes).has(operand.dtype))
      throw RuleError(fmt::format("expected no {} operand", name_of(operand.dtype)));
  }
  if (input.ranks.has(args.x().rank())) return;
  throw RuleError(fmt::format("expected x to have {} to {} dims, not {}", input.ranks.min,
                              input.ranks.max, args.x().rank()));
}

// Makes the autograd node for this op. Empty if autograd would not record the op.
std::optional<GradGraph::Node> record(const Checker& checker, const Op& op,
                                      const std::vector<Tensor>& operands) {
  if (!checker.context().records_grad() || op.has(Trait::kNoGrad)) return std::nullopt;
  GradGraph::Node node{.op = &op, .context = checker.context()};
  node.once_differentiable = op.has(Trait::kOnceDifferentiable);
  for (const Tensor& operand : operands) {
    if (operand.node) node.parents.push_back(*operand.node);
    // This stops after the first operand for ops such as `type_as`, which take only a dtype from
    // their second operand and pass no gradient to it.
    if (op.has(Trait::kMaybeView) && op.has(Trait::kSavesNothing)) break;
  }
  if (node.parents.empty()) return std::nullopt;
  const bool saves = !op.has(Trait::kSavesNothing) && !op.has(Trait::kView);
  for (size_t i = 0; saves && i < operands.size(); ++i) {
    checker.avoid(operands[i].inference, "saving an inference tensor for backward");
    // An in-place op saves a copy of the tensor that it overwrites, so the write does not
    // invalidate the node.
    if (i > 0 || !op.has(Trait::kInPlace)) checker.facts().graph.save(node, operands[i]);
  }
  return node;
}

void avoid_bad_write(const Checker& checker, const std::vector<Tensor>& operands) {
  const Tensor& target = operands[0];
  const Context& context = checker.context();
  checker.avoid(target.overlapping, "a write to overlapping elements");
  checker.avoid(target.inference && !context.inference, "a write to an inference tensor");
  checker.avoid(target.storage < context.first_writable, "a write that autograd would repeat");
  for (size_t i = 1; i < operands.size(); ++i) {
    checker.avoid(operands[i].storage == target.storage, "a write that overlaps its source");
  }
  for (const Tensor& other : checker.facts().tensors) {
    checker.avoid(other.storage == target.storage && other.read_only, "a write to a fixed view");
    checker.avoid(other.family == target.family && other.leaf && other.requires_grad() &&
                      context.records_grad(),
                  "a write to a leaf that requires grad");
  }
}

void apply_write(Checker& checker, const Op& op, const std::vector<Tensor>& operands) {
  // The limits on writes exist to keep generated ops valid. An opaque write is exempt, because it
  // is unknown which of its operands it writes to.
  if (!op.has(Trait::kOpaque)) avoid_bad_write(checker, operands);
  const Tensor& target = operands[0];
  Facts& facts = checker.facts();
  std::optional<GradGraph::Node> node = record(checker, op, operands);
  facts.graph.write(target.storage);
  std::optional<NodeId> id;
  if (node && is_differentiable(target.dtype)) {
    node->dtype = target.dtype;
    if (!op.has(Trait::kSavesNothing)) facts.graph.save(*node, target);
    id = facts.graph.add(*std::move(node));
  }
  for (Tensor& other : facts.tensors) {
    if (other.storage != target.storage) continue;
    other.index_bound = 0;
    other.tie_free = false;
    if (id && other.family == target.family) {
      other.node = id;
      other.leaf = false;
    }
  }
}

void make_view(Tensor& result, const Tensor& base, const Op& op, const Context& context) {
  const bool uncertain = op.has(Trait::kMaybeView) && !base.contiguous;
  result.storage = base.storage;
  result.family = op.has(Trait::kNoGrad) ? result.family : base.family;
  result.view = true;
  result.inference = base.inference;
  result.overlapping = result.overlapping || base.overlapping;
  result.is_gradient = base.is_gradient;
  result.read_only = uncertain || !context.records_grad();
}

}  // namespace

void apply_tensor_op(Checker& checker, const Statement& statement, Args args) {
  const Op& op = *statement.op;
  const std::vector<Tensor> operands = operands_of(args);
  for (const Tensor& operand : operands) {
    checker.avoid(operand.maybe_none && !op.has(Trait::kTakesNone), "a tensor that may be None");
    checker.avoid(operand.numel() == 0 && !op.has(Trait::kTakesEmpty), "an empty tensor");
  }
  if (const Autocast lower = checker.context().autocast()) {
    apply_autocast(args, op.cast_on(checker.device()), *lower);
  }
  if (op.first) require_input(*op.first, args);
  const Types types = op.rule ? op.rule(args) : Types{args.x().type()};
  if (op.has(Trait::kInPlace)) return apply_write(checker, op, operands);

  const bool contiguous = std::ranges::all_of(operands, &Tensor::contiguous);
  std::vector<Binding> results;
  for (const TensorType& type : types) {
    Tensor result = checker.fresh(type);
    result.contiguous = op.has(Trait::kContiguous) || (contiguous && !op.has(Trait::kStrided));
    result.overlapping = op.has(Trait::kOverlapping);
    if (op.has(Trait::kView) || (op.has(Trait::kMaybeView) && type.dtype == operands[0].dtype)) {
      make_view(result, operands[0], op, checker.context());
      // Autograd forbids a write to a view from an op that returns several views, such as `chunk`.
      result.read_only = result.read_only || types.size() > 1;
    }
    if (auto node = is_differentiable(type.dtype) ? record(checker, op, operands) : std::nullopt) {
      node->dtype = type.dtype;
      if (!node->saved.empty()) checker.facts().graph.save(*node, result);
      result.node = checker.facts().graph.add(*std::move(node));
      result.leaf = false;
    }
    results.emplace_back(checker.add(std::move(result)));
  }
  checker.define_results(statement, results);
}

}  // namespace gradiff
