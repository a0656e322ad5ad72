#include "generators/custom_ops.h"

#include <algorithm>
#include <map>

#include "program/build/moves.h"
#include "program/constructs/values/opaque.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using Operand = OpSample::Operand;

// This is not among the features that `--features` lists, because `--ops` selects custom ops.
constexpr Feature kCustomOps{.name = "custom_ops", .share = 1, .description = "the user's ops"};

// Prefers the samples that can take the latest result, and then those of the program's dtype.
const OpSample& choose_sample(Builder& b, const CustomOp& op) {
  const Tensor* latest = b.checker().find(b.cursor()) != nullptr ? &b[b.cursor()] : nullptr;
  const auto weight = [&](const OpSample& sample) {
    if (!sample.results.contains(b.context().autocast())) return 0.0;
    if (sample.operands.empty()) return 1.0;
    const TensorType& first = sample.operands.begin()->second.type;
    if (latest != nullptr && first.dtype == latest->dtype && first.numel() == latest->numel())
      return 100.0;
    return first.dtype == b.profile().dtype ? 4.0 : 1.0;
  };
  const std::vector<double> weights = map_to_vector(op.samples, weight);
  require(std::ranges::any_of(weights, [](double each) { return each > 0; }), "a sample");
  return op.samples[b.rng().weighted(weights)];
}

// Emits a tensor that meets the request, and that is often a view or another op's result. The
// compiler chooses the layout of such an operand, and may reuse or fuse away its memory.
Ref computed_operand(Builder& b, Request request) {
  const TensorType type = request.type;
  Ref operand;
  const auto transposed = [&] {
    const int64_t dim = b.rng().between(0, type.rank() - 2);
    Request swapped = request;
    std::swap(swapped.type.shape[dim], swapped.type.shape.back());
    only_selected_ops(b, [&] { operand = b.apply("transpose", {b.new_input(swapped), dim, -1}); });
  };
  if (type.rank() < 2 || !b.rng().chance(0.5) || !b.attempt(transposed))
    operand = {b.supply(request).name()};
  if (request.range != Range::kAny || !b.rng().chance(0.4)) return operand;
  b.cursor() = operand.name;
  return grow_pointwise(b, 1);
}

Ref literal_operand(Builder& b, const Operand& operand) {
  Statement literal = make("literal", {operand.type.dtype, operand.type.shape, *operand.values});
  literal.results = {b.names().next("x")};
  return b.declare(std::move(literal));
}

// `latest` is the tensor that the chain of ops has reached, which is used if it fits.
Ref make_operand(Builder& b, const Operand& operand, bool with_grad, const Name& latest) {
  if (operand.values) return literal_operand(b, operand);
  Request request{operand.type, operand.range, with_grad};
  if (operand.is_written) {
    request.exclusive = true;
    const Ref input = b.new_input(request);
    return b[input.name].overlapping || b.rng().chance(0.6) ? b.apply("clone", {input}) : input;
  }
  const bool fits = b.checker().find(latest) != nullptr && operand.range == Range::kAny &&
                    b[latest].dtype == operand.type.dtype &&
                    b[latest].numel() == operand.type.numel();
  Ref made = !fits ? computed_operand(b, request)
             : b[latest].shape == operand.type.shape
                 ? Ref{latest}
                 : b.apply("reshape", {Ref{latest}, operand.type.shape});
  return with_grad || !b[made.name].requires_grad() ? made : b.apply("detach", {made});
}

Value with_operands(const Value& argument, const std::map<Name, Ref>& operands) {
  if (argument.is<Ref>()) return operands.at(argument.name());
  if (!argument.is<Value::List>()) return argument;
  return map_to_vector(argument.items(),
                       [&](const Value& item) { return with_operands(item, operands); });
}

void add_custom_op(Builder& b, const Fill& /*fill*/) {
  const CustomOp& op = *b.rng().pick(b.profile().custom_ops);
  const OpSample& sample = choose_sample(b, op);
  // Autograd does not follow a custom op that writes to an operand.
  const bool with_grad = op.has_backward && std::ranges::none_of(sample.operands, [](auto& each) {
                           return each.second.is_written;
                         });
  std::map<Name, Ref> operands;
  Name written;
  Name latest = b.cursor();
  for (const auto& [key, operand] : sample.operands) {
    operands[key] = make_operand(b, operand, with_grad, std::exchange(latest, ""));
    require(b.type_of(operands[key]) == operand.type, "the sample's type");
    if (operand.is_written) written = operands[key].name;
  }

  const OpSample::Results& results = sample.results.at(b.context().autocast());
  OpaqueCall call{.callable = callable_of_custom_op(op.name),
                  .results = results.types,
                  .returns_sequence = results.is_sequence};
  for (const auto& [keyword, argument] : sample.arguments) {
    Value value = with_operands(argument, operands);
    if (keyword.empty()) {
      call.arguments.push_back(std::move(value));
    } else {
      call.keywords.emplace_back(keyword, std::move(value));
    }
  }
  b.emit(make_opaque(call));
  if (results.types.empty()) b.cursor() = written;
}

}  // namespace

void draw_custom_ops(Profile& profile, const Selection& selection, Rng& rng) {
  static const Move move{Slot::kInsteadOfOp, &kCustomOps, 0.4, add_custom_op};
  const std::vector<double> weights =
      map_to_vector(selection.custom_ops(), [](const auto& each) { return each.second; });
  if (weights.empty() || !rng.chance(std::ranges::max(weights))) return;
  // A program gets only one or two ops, so that one faulty op does not hide the others' faults.
  for (int count = rng.pick({1, 1, 2}); count > 0; --count)
    profile.custom_ops.push_back(selection.custom_ops()[rng.weighted(weights)].first);
  profile.features.push_back(&kCustomOps);
  profile.moves.push_back(&move);
}

bool lacks_custom_op(const Program& program, const Profile& profile) {
  return !profile.custom_ops.empty() && custom_ops_in({.functions = program.functions}).empty();
}

}  // namespace gradiff
