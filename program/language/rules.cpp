#include "program/language/rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/containers.h"
#include "support/text.h"

namespace gradiff {
namespace {

DType scalar_dtype(const Value& number) {
  if (number.is<bool>()) return DType::kBool;
  return number.is<int64_t>() ? DType::kI64 : DType::kF32;
}

}  // namespace

void Promotion::add(size_t tier, DType dtype) {
  for (const std::optional<DType>& other : tiers_) {
    require(!other || other == dtype || !(is_float8(*other) || is_float8(dtype)),
            "operands of one dtype, since float8 is never promoted");
  }
  tiers_.at(tier) = promote(tiers_.at(tier).value_or(dtype), dtype);
}

void Promotion::add_number(const Value& number) { add(2, scalar_dtype(number)); }

DType Promotion::result() const {
  std::optional<DType> result;
  for (const std::optional<DType>& tier : tiers_) {
    if (!tier || (result && category(*tier) <= category(*result))) continue;
    // A complex scalar makes a floating tensor complex, but does not change its precision.
    const bool keeps_precision = result && is_float(*result);
    require(!keeps_precision || result != DType::kF16, "no f16 tensor beside a complex scalar");
    result = keeps_precision ? to_complex(*result) : tier;
  }
  return result.value();
}

DType result_type(const Args& args, Params params) {
  Promotion promotion;
  for (const std::string_view param : params) {
    for (const Tensor& tensor : args.tensors(param))
      promotion.add_tensor(tensor.dtype, tensor.rank());
    if (args.has(param) && !args.is_tensor(param)) promotion.add_number(args[param].value);
  }
  return promotion.result();
}

Shape broadcast_or_fail(const Shape& a, const Shape& b) {
  if (auto shape = broadcast(a, b)) return *std::move(shape);
  throw RuleError(
      fmt::format("expected shapes that broadcast, not {} and {}", to_string(a), to_string(b)));
}

Shape broadcast_shape(const Args& args, Params params) {
  Shape shape;
  for (const std::string_view param : params) {
    for (const Tensor& tensor : args.tensors(param)) shape = broadcast_or_fail(shape, tensor.shape);
  }
  return shape;
}

TensorType promoted(const Args& args, Params params) {
  return {result_type(args, params), broadcast_shape(args, params)};
}

DType to_float(DType dtype) { return is_differentiable(dtype) ? dtype : DType::kF32; }

DType accumulated(DType dtype) { return is_differentiable(dtype) ? dtype : DType::kI64; }

TensorType floated(const Args& args) { return {to_float(args.x().dtype), args.x().shape}; }

TensorType converted(const Args& args) {
  return {args.dtype_or("dtype", args.x().dtype), args.x().shape};
}

TensorType along_dim(const Args& args) {
  args.dim();
  return args.x().type();
}

Shape reduced(const Shape& shape, const std::vector<int>& dims, bool keepdim) {
  Shape result;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    if (!contains(dims, dim)) {
      result.push_back(shape[dim]);
    } else if (keepdim) {
      result.push_back(1);
    }
  }
  return result;
}

Shape with_size(Shape shape, int dim, int64_t size) {
  if (!shape.empty()) shape.at(dim < 0 ? dim + shape.size() : dim) = size;
  return shape;
}

Shape last(const Shape& shape, int count) {
  return {shape.end() - std::min<int64_t>(count, std::ssize(shape)), shape.end()};
}

Shape without_last(const Shape& shape, int count) {
  return {shape.begin(), shape.end() - std::min<int64_t>(count, std::ssize(shape))};
}

Shape concat(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

void require_shape(const Args& args, std::string_view param, const Shape& shape) {
  if (!args.is_tensor(param) || args.tensor(param).shape == shape) return;
  throw RuleError(fmt::format("expected {} to have shape {}, not {}", param, to_string(shape),
                              to_string(args.tensor(param).shape)));
}

void require_broadcasts_to(const Args& args, std::string_view param, const Shape& shape) {
  if (!args.is_tensor(param) || broadcast(shape, args.tensor(param).shape) == shape) return;
  throw RuleError(fmt::format("expected {} to broadcast to {}, but it has shape {}", param,
                              to_string(shape), to_string(args.tensor(param).shape)));
}

void require_dtype(const Args& args, std::string_view param, DTypes dtypes) {
  if (!args.is_tensor(param) || dtypes.has(args.tensor(param).dtype)) return;
  const auto names =
      map_to_vector(dtypes.list(), [](DType dtype) { return std::string(name_of(dtype)); });
  throw RuleError(fmt::format("expected {} to be {}, not {}", param, join(names, " or "),
                              name_of(args.tensor(param).dtype)));
}

void require_input_dtype(const Args& args, Params params) {
  for (const std::string_view param : params) require_dtype(args, param, {args.x().dtype});
}

void require_like_input(const Args& args, Params params) {
  require_input_dtype(args, params);
  for (const std::string_view param : params) require_shape(args, param, args.x().shape);
}

void require_indices(const Args& args, std::string_view param, int64_t bound) {
  require_dtype(args, param, {DType::kI64});
  const int64_t known = args.tensor(param).index_bound;
  // An out-of-range index is allowed inside a `try`, where the error is intended. That holds only
  // on the CPU, because on CUDA the error is fatal to the process.
  if (args.errors_are_caught && args.device() == Device::kCpu) return;
  args.avoid(known == 0 || known > bound, "an index that may be out of range");
}

Shape sliced_shape(const Args& args) {
  const int64_t size = args.x().size(args.dim());
  const auto bound = [&](std::string_view param, int64_t otherwise) {
    if (!args.has(param)) return otherwise;
    const int64_t given = args.integer(param);
    return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  };
  const int64_t step = args.integer("step");
  require(step > 0, "a positive step");
  const int64_t length = std::max<int64_t>(bound("end", size) - bound("start", 0), 0);
  args.avoid(length == 0 && size > 0, "an empty slice");
  return with_size(args.x().shape, args.dim(), (length + step - 1) / step);
}

Shape selected_shape(const Args& args) {
  const int64_t size = args.x().size(args.dim());
  require(args.integer("index") >= -size && args.integer("index") < size, "an index within x");
  return reduced(args.x().shape, {args.dim()}, false);
}

Shape diagonal_shape(const Args& args) {
  const int rows = args.dim("dim1");
  const int columns = args.dim("dim2");
  require(rows != columns, "two different dims");
  const int64_t offset = args.integer("offset");
  const int64_t length = std::min(args.x().size(rows) + std::min<int64_t>(offset, 0),
                                  args.x().size(columns) - std::max<int64_t>(offset, 0));
  args.avoid(length <= 0, "an empty diagonal");
  return concat(reduced(args.x().shape, {rows, columns}, false), {std::max<int64_t>(length, 0)});
}

}  // namespace gradiff
