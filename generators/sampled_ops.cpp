#include "generators/sampled_ops.h"

#include <algorithm>
#include <array>
#include <map>

#include "program/build/moves.h"
#include "program/constructs/values/opaque.h"
#include "support/containers.h"

namespace gradiff {
namespace {

using Operand = OpSample::Operand;
using Variant = OpSample::Variant;

// This is not among the features that `--features` lists, because `--ops` selects sampled ops.
constexpr Feature kSampledOps{.name = "sampled_ops", .share = 1, .description = "sampled ops"};

// The share of programs that call ops from OpInfo, unless `--ops` changes it.
constexpr double kShareWithOpInfo = 0.3;

// The matrices that these ops return are unique only up to the sign of each column or row.
constexpr std::array kUniqueUpToSign{"torch.linalg.eig", "torch.linalg.eigh", "torch.linalg.qr",
                                     "torch.linalg.svd", "torch.qr",          "torch.svd"};

// Emits one call of a sample, with operands that other ops have computed where the op allows that.
class SampleCall {
 public:
  SampleCall(Builder& b, const SampledOp& op, const OpSample& sample, const Variant& variant)
      : b_(b), op_(op), sample_(sample), variant_(variant) {
    if (b.checker().find(b.cursor()) != nullptr && !is_float8(b[b.cursor()].dtype))
      latest_ = b.cursor();
    if (sample.is_elementwise) shape_ = latest_.empty() ? b.shape({}) : b[latest_].shape;
  }

  void emit() {
    Name written;
    for (const auto& [key, operand] : sample_.operands) {
      operands_[key] = make_operand(operand);
      if (operand.is_written) written = operands_[key].name;
    }
    const std::vector<Name> results = b_.emit(make_opaque(call()));
    if (results.empty()) return void(b_.cursor() = written);
    auto name = results.rbegin();
    for (auto result = sample_.results.rbegin(); result != sample_.results.rend(); ++result) {
      if (*result) b_.cursor() = usable(*name++, **result);
    }
  }

 private:
  OpaqueCall call() const {
    OpaqueCall call{.callable = op_.callable, .returns_sequence = sample_.returns_sequence};
    auto dtype = variant_.result_dtypes.begin();
    for (const std::optional<OpSample::Result>& result : sample_.results) {
      call.results.emplace_back();
      if (result) call.results.back() = {*dtype++, shape_.value_or(result->shape)};
    }
    for (const auto& [keyword, argument] : sample_.arguments) {
      if (keyword.empty()) {
        call.arguments.push_back(with_operands(argument));
      } else {
        call.keywords.emplace_back(keyword, with_operands(argument));
      }
    }
    return call;
  }

  Value with_operands(const Value& argument) const {
    if (argument.is<Ref>()) return operands_.at(argument.name());
    if (!argument.is<Value::List>()) return argument;
    return map_to_vector(argument.items(), [&](const Value& item) { return with_operands(item); });
  }

  // Returns the tensor that later ops may use in place of a result. The checker takes every result
  // to be differentiable and to have defined values, so one that is not gets a substitute.
  Name usable(const Name& name, const OpSample::Result& result) {
    // The oracle allows for any signs in such a factor, and so could not judge what follows it.
    const bool has_free_signs =
        contains(kUniqueUpToSign, op_.callable) &&
        result.shape.size() == sample_.operands.begin()->second.type.shape.size();
    if (has_free_signs && b_.rng().chance(0.8)) return b_.apply("abs", {Ref{name}}).name;
    if (!op_.is_structure_only && (result.is_differentiable || !b_[name].requires_grad()))
      return name;
    b_.reserve(name);
    return b_.apply(op_.is_structure_only ? "zeros_like" : "detach", {Ref{name}}).name;
  }

  Ref make_operand(const Operand& operand) {
    Request request{operand.type, operand.range,
                    variant_.has_backward && operand.is_differentiable};
    if (operand.takes_variants_dtype) request.type.dtype = variant_.dtype;
    if (shape_) request.type.shape = operands_.empty() ? *shape_ : b_.broadcastable(*shape_);
    Ref made;
    if (operand.values) {
      made = literal(request, *operand.values);
    } else if (operand.is_written) {
      request.exclusive = true;
      made = b_.new_input(request);
      if (b_[made.name].overlapping || b_.rng().chance(0.6)) made = b_.apply("clone", {made});
    } else {
      made = sample_.needs_contiguous || sample_.needs_generic_values ? scaled_input(request)
                                                                      : computed(request);
    }
    if (!request.differentiable && b_[made.name].requires_grad()) made = b_.apply("detach", {made});
    require(b_.type_of(made) == request.type, "the sample's type");
    return made;
  }

  // Declares an input with these values, perhaps stored column by column.
  Ref declare(Statement input, const Request& request) {
    input.results = {b_.names().next("x")};
    input["requires_grad"] = request.differentiable && is_differentiable(request.type.dtype) &&
                             b_.rng().chance(b_.profile().grad_share);
    if (!sample_.needs_contiguous && request.type.rank() > 1 && b_.wants(kLayout, 0.5))
      input["layout"] = "transposed";
    return b_.declare(std::move(input));
  }

  Ref literal(const Request& request, const Value& values) {
    Ref input = declare(make("literal", {request.type.dtype, request.type.shape, values}), request);
    b_.reserve(input.name);
    return input;
  }

  // Emits a new input with ordinary values. It often passes through an op that keeps its strides
  // and its range, and keeps a matrix invertible.
  Ref scaled_input(const Request& request) {
    Statement input = make_input(b_.program(), "", request.type, false);
    if (request.range != Range::kAny) draw_values_in(input, request.range);
    const Ref plain = declare(std::move(input), request);
    const bool may_scale =
        is_differentiable(request.type.dtype) && request.range != Range::kAboveOne;
    return may_scale && b_.rng().chance(0.6) ? b_.apply("mul", {plain, 0.7}) : plain;
  }

  // Emits a tensor that is often a view or another op's result. The compiler chooses the layout of
  // such an operand, and may reuse or fuse away its memory.
  Ref computed(const Request& request) {
    const bool can_confine = request.range == Range::kAny || is_float(request.type.dtype);
    Ref operand;
    const auto from_latest = [&] {
      operand = b_.confine(cut_from(std::exchange(latest_, ""), request.type), request.range);
      require(b_.type_of(operand) == request.type, "a dtype that autocast has not changed");
    };
    if (!latest_.empty() && can_confine && b_.rng().chance(0.6) && b_.attempt(from_latest))
      return operand;
    const auto transposed = [&] {
      const int64_t dim = b_.rng().between(0, request.type.rank() - 2);
      Request swapped = request;
      std::swap(swapped.type.shape[dim], swapped.type.shape.back());
      operand = b_.apply("transpose", {b_.new_input(swapped), dim, -1});
    };
    if (request.type.rank() < 2 || !b_.rng().chance(0.5) || !b_.attempt(transposed))
      operand = {b_.supply(request).name()};
    if (request.range != Range::kAny || !b_.rng().chance(0.4)) return operand;
    b_.cursor() = operand.name;
    return grow_pointwise(b_, 1);
  }

  // Gives the first elements of a tensor the wanted shape and dtype.
  Ref cut_from(const Name& source, const TensorType& type) {
    Ref part{source};
    const TensorType given = b_.type_of(part);
    require(given.numel() >= type.numel(), "enough elements");
    if (given.numel() > type.numel())
      part = b_.apply("slice", {given.rank() == 1 ? part : b_.apply("reshape", {part, Shape{-1}}),
                                0, 0, type.numel(), 1});
    if (b_.type_of(part).shape != type.shape) part = b_.apply("reshape", {part, type.shape});
    return given.dtype == type.dtype ? part : b_.apply("to", {part, type.dtype});
  }

  Builder& b_;
  const SampledOp& op_;
  const OpSample& sample_;
  const Variant& variant_;
  // The tensor that the chain of ops has reached, until an operand is made from it.
  Name latest_;
  // The shape that replaces the sample's, for an elementwise op.
  std::optional<Shape> shape_;
  std::map<Name, Ref> operands_;
};

// Prefers the program's dtype or the latest result's, and a variant that has a backward.
double variant_weight(Builder& b, const Variant& variant) {
  if (variant.autocast != b.context().autocast()) return 0;
  const bool continues =
      b.checker().find(b.cursor()) != nullptr && b[b.cursor()].dtype == variant.dtype;
  const bool is_wanted = continues || variant.dtype == b.profile().dtype ||
                         (is_complex(variant.dtype) && b.profile().has(kComplexTensors));
  return (is_wanted ? 6 : 1) * (variant.has_backward && b.profile().grad_share > 0 ? 3 : 1);
}

void add_sampled_op(Builder& b, const Fill& /*fill*/) {
  require(!b.context().compiled.empty(), "a place in a compiled function");
  const SampledOp& op = *b.rng().pick(b.profile().sampled_ops);
  std::vector<std::pair<const OpSample*, const Variant*>> calls;
  std::vector<double> weights;
  for (const OpSample& sample : op.samples) {
    for (const Variant& variant : sample.variants) {
      calls.emplace_back(&sample, &variant);
      weights.push_back(variant_weight(b, variant) * (sample.is_elementwise ? 4 : 1));
    }
  }
  require(std::ranges::any_of(weights, [](double each) { return each > 0; }), "a sample");
  const auto [sample, variant] = calls[b.rng().weighted(weights)];
  SampleCall(b, op, *sample, *variant).emit();
}

void draw_some(Profile& profile, const Selection::WeightedOps& offered, int count, Rng& rng) {
  const auto weights = map_to_vector(offered, [](const auto& each) { return each.second; });
  for (; count > 0; --count) profile.sampled_ops.push_back(offered[rng.weighted(weights)].first);
}

double heaviest(const Selection::WeightedOps& offered) {
  return std::ranges::max_element(offered, {}, [](const auto& each) { return each.second; })
      ->second;
}

}  // namespace

void draw_sampled_ops(Profile& profile, const Selection& selection, Rng& rng) {
  static const Move move{Slot::kInsteadOfOp, &kSampledOps, 0.4, add_sampled_op};
  const Selection::WeightedOps& custom = selection.custom_ops();
  const Selection::WeightedOps& opinfo = selection.opinfo_ops();
  // A program gets only a few ops, so that one faulty op does not hide the others' faults.
  if (!custom.empty() && rng.chance(heaviest(custom)))
    draw_some(profile, custom, rng.pick({1, 1, 2}), rng);
  if (!opinfo.empty() &&
      rng.chance(heaviest(opinfo) * (selection.lists_ops() ? 1 : kShareWithOpInfo)))
    draw_some(profile, opinfo, 1 + std::min(profile.subgraphs, 4), rng);
  if (profile.sampled_ops.empty()) return;
  profile.features.push_back(&kSampledOps);
  profile.moves.push_back(&move);
}

bool lacks_sampled_op(const Program& program, const Profile& profile) {
  return !profile.sampled_ops.empty() && !uses({.functions = program.functions}, Trait::kOpaque);
}

void add_rejected_sample(Builder& b) {
  const auto ops =
      filter(b.profile().sampled_ops, [](const SampledOp* op) { return !op->rejected.empty(); });
  // On a GPU a bad index is a device assertion, which the process does not survive.
  require(!ops.empty() && b.checker().device() == Device::kCpu && !b.profile().for_triton,
          "an error input");
  const SampledOp& op = *b.rng().pick(ops);
  const OpSample& sample = b.rng().pick(op.rejected);
  SampleCall(b, op, sample, sample.variants.at(0)).emit();
  // If the compiled op returns something that is no tensor, this raises instead of the worker.
  b.apply("clone", {Ref{b.cursor()}});
}

}  // namespace gradiff
