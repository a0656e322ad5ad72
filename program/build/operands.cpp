// The methods with which `Builder` finds, adapts and creates operands.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "program/build/builder.h"
#include "support/containers.h"

namespace gradiff {
namespace {

// Splits and merges a shape's dims until there are `rank` of them, and keeps the number of
// elements.
Shape with_rank(Shape shape, int rank, Rng& rng) {
  while (std::ssize(shape) > rank && shape.size() > 1) {
    const auto dim = shape.begin() + rng.between(0, std::ssize(shape) - 2);
    *dim *= dim[1];
    shape.erase(dim + 1);
  }
  while (std::ssize(shape) < rank) {
    const auto largest = std::ranges::max_element(shape);
    const int64_t factor = shape.empty() ? 1 : std::gcd(*largest, rng.pick<int64_t>({2, 3, 4}));
    if (factor > 1) *largest /= factor;
    shape.insert(factor > 1 ? largest : shape.begin(), factor);
  }
  return shape;
}

}  // namespace

void draw_values_in(Statement& input, Range range) {
  if (!is_differentiable(find_dtype(input["dtype"].word()).value()))
    return void(input["shift"] = 1);
  input["values"] = "unit";
  input["scale"] = range == Range::kSignedUnit ? 1.8 : range == Range::kUnit ? 0.9 : 2.0;
  input["shift"] = range == Range::kSignedUnit ? -0.9 : range == Range::kUnit ? 0.05 : 1.1;
}

void draw_edge_values(Statement& input, Rng& rng) {
  const bool is_f16 = input["dtype"] == Value(DType::kF16);
  switch (rng.weighted({3, 3, 1.5, 1.5, 0.5, 0.3})) {
    case 0:
      input["values"] = "edges";
      break;
    case 1:
      // The input takes only five distinct values, from -1 to 1, so that many of its elements tie.
      input["values"] = "integers";
      input["high"] = 5;
      input["scale"] = 0.5;
      input["shift"] = -1;
      break;
    case 2:
      input["values"] = "wide";
      break;
    case 3:
      input["scale"] =
          is_f16 ? rng.pick({1e-6, 1e-3, 100.0}) : rng.pick({1e-30, 1e-20, 1e-6, 30.0, 1e4, 1e19});
      break;
    case 4:
      // Shifts the values far from zero, where a variance that is computed in one pass loses
      // precision.
      input["shift"] = rng.pick({100, 1000});
      break;
    default:
      input["values"] = "nonfinite";
  }
}

Shape Builder::shape(Ranks ranks) {
  const int usual = static_cast<int>(rng_.weighted({0.2, 2, 5, 3, 3}));
  Shape shape(ranks.has(usual) ? usual
                               : rng_.between(ranks.min, std::min(ranks.max, ranks.min + 1)));
  for (int64_t& each : shape) each = size();
  // If the shape has too many elements, its dims are shortened. The dim `kept` is exempt, so that
  // tensors with one long dim still occur.
  const size_t kept = rng_.below(shape.size());
  for (size_t dim = 0; dim < shape.size() && element_count(shape) > profile_.usual_elements;
       ++dim) {
    if (dim != kept) shape[dim] = std::min(shape[dim], rng_.between(1, 3));
  }
  return shape;
}

DType Builder::beside(DType dtype) {
  if (!wants(kMixedDtypes, 0.4)) return dtype;
  return rng_.pick((rng_.chance(is_float(dtype) ? 0.8 : 0.3) ? kFloats : kCommonDTypes).list());
}

Value Builder::pick(const Input& input) {
  const auto fits = [&](const Tensor& tensor) {
    return input.dtypes.has(tensor.dtype) && input.ranks.has(tensor.rank());
  };
  const std::vector<Name> fitting = pool(fits);
  const bool has_cursor = checker().find(state_.cursor) != nullptr;
  if (has_cursor && rng_.chance(0.8)) {
    // The next op usually takes the latest result as its operand, but seldom if that has very few
    // elements, since an op on such a tensor tests little.
    const Tensor& latest = (*this)[state_.cursor];
    if (fits(latest) ? latest.numel() != 1 || rng_.chance(0.3)
                     : latest.numel() >= 8 && rng_.chance(0.7)) {
      return confine(adapt({state_.cursor}, input), input.range);
    }
  }
  if (!fitting.empty() && rng_.chance(0.7)) return confine({rng_.pick(fitting)}, input.range);
  DType dtype = beside(profile_.dtype);
  if (!input.dtypes.has(dtype)) {
    dtype = input.dtypes.has(DType::kF32) ? DType::kF32 : rng_.pick(input.dtypes.list());
  }
  return new_input({{dtype, shape(input.ranks)}, input.range});
}

Ref Builder::adapt(Ref tensor, const Input& input) {
  const TensorType type = type_of(tensor);
  const auto convert = [&](std::string_view op, const Value& argument) {
    require(!profile_.unselected_ops.contains(&op_named(op)), "an op that is selected");
    tensor = apply(op, {tensor, argument});
  };
  if (!input.ranks.has(type.rank())) {
    convert("reshape",
            with_rank(type.shape, std::clamp(type.rank(), input.ranks.min, input.ranks.max), rng_));
  }
  const int rank = type_of(tensor).rank();
  if (input.ranks.min >= 3 && (rank == 4 || rank == 5) && wants(kLayout, 0.4)) {
    const Op& rearrange = op_named(rank == 4 ? "channels_last" : "channels_last_3d");
    if (!profile_.unselected_ops.contains(&rearrange)) tensor = apply(rearrange.name, {tensor});
  }
  if (input.dtypes.has(type.dtype)) return tensor;
  if (is_complex(type.dtype))
    return adapt(apply(rng_.pick({"real", "imag", "abs"}), {tensor}), input);
  if (input.dtypes.has(DType::kF32)) {
    convert("to", DType::kF32);
  } else {
    convert("quantize", rng_.pick(input.dtypes.list()));
  }
  return tensor;
}

Ref Builder::confine(Ref tensor, Range range) {
  // In 2% of cases the operand is not mapped into the range on which the op is finite. The op may
  // then give NaNs, which tests how the compiler handles them.
  if (range == Range::kAny || rng_.chance(0.02)) return tensor;
  if (range == Range::kUnit) return apply("sigmoid", {std::move(tensor)});
  if (range == Range::kSignedUnit) return apply("mul", {apply("sin", {std::move(tensor)}), 0.9});
  return apply("add", {apply("abs", {std::move(tensor)}), range == Range::kPositive ? 0.5 : 1.5});
}

Value Builder::supply(const Request& request) {
  const bool is_special =
      request.index_bound > 0 || request.exclusive || request.range != Range::kAny;
  if (is_special) return new_input(request);
  const std::vector<Name> fitting = pool([&](const Tensor& tensor) {
    return tensor.type() == request.type && (request.differentiable || !tensor.requires_grad());
  });
  if (!fitting.empty() && rng_.chance(0.5)) return Ref{rng_.pick(fitting)};
  if (request.type.dtype == DType::kBool && rng_.chance(0.4)) {
    const std::vector<Name> sources = pool([&](const Tensor& tensor) {
      return tensor.shape == request.type.shape && tensor.dtype != DType::kBool;
    });
    if (!sources.empty()) return apply("gt", {Ref{rng_.pick(sources)}, 0});
  }
  return new_input(request);
}

Ref Builder::new_input(const Request& request) {
  require(request.type.numel() <= 2 * profile_.most_elements, "a small input");
  require(std::ranges::all_of(request.type.shape, [](int64_t size) { return size >= 0; }),
          "a shape");
  const bool requires_grad = request.differentiable && rng_.chance(profile_.grad_share);
  Statement input = make_input(program_, names_.next("x"), request.type, requires_grad);
  draw_values(input, request);
  if (request.exclusive) state_.reserved.push_back(input.results[0]);
  if (request.index_bound == 0 && wants(kLayout, 0.5)) draw_layout(input, request.type.rank());
  return declare(std::move(input));
}

void Builder::draw_values(Statement& input, const Request& request) {
  const DType dtype = request.type.dtype;
  if (request.index_bound > 0) {
    input["high"] = request.index_bound;
    if (!request.distinct_along) return;
    input["values"] = "permutation";
    input["dim"] = *request.distinct_along;
  } else if (dtype == DType::kBool) {
    if (request.range != Range::kAny) input["values"] = "ones";
  } else if (kIntegers.has(dtype)) {
    // An integer input usually takes 7 distinct values. One in three takes 250, so that 8-bit
    // arithmetic on it overflows and wraps around.
    const int64_t count = rng_.pick({7, 7, 250});
    input["high"] = count;
    input["shift"] = request.range != Range::kAny || dtype == DType::kU8 ? 1 : -count / 2;
    if (request.range != Range::kAny) input["high"] = 7;
  } else if (request.range != Range::kAny) {
    draw_values_in(input, request.range);
  } else if (wants(kEdgeValues, 0.5)) {
    draw_edge_values(input, rng_);
  } else if (request.fan_in > 4) {
    input["scale"] = std::ldexp(1.0, -std::ilogb(static_cast<double>(request.fan_in)) / 2);
  }
}

void Builder::draw_layout(Statement& input, int rank) {
  if (rank == 0) return;
  std::vector<Value> layouts{"strided", "expanded"};
  if (rank >= 2) append<Value>(layouts, {"transposed", "transposed"});
  if (rank == 4 || rank == 5) layouts.insert(layouts.end(), 4, "channels_last");
  input["layout"] = rng_.pick(layouts);
}

}  // namespace gradiff
