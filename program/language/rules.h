#pragma once

#include <array>
#include <initializer_list>

#include "program/language/args.h"

// The parts that shape and dtype rules share. All throw RuleError for operands that do not fit.
namespace gradiff {

using Params = std::initializer_list<std::string_view>;

// `torch.result_type`, one operand at a time.
class Promotion {
 public:
  void add_tensor(DType dtype, int rank) { add(rank > 0 ? 0 : 1, dtype); }
  void add_number(const Value& number);
  DType result() const;

 private:
  void add(size_t tier, DType dtype);

  // Tensors with dims outrank those without, which outrank numbers. A lower tier counts only if it
  // is of a higher category.
  std::array<std::optional<DType>, 3> tiers_;
};

// `torch.result_type` of these tensors and numbers, skipping those that are `none`.
DType result_type(const Args& args, Params params);
// The shape that the tensors among them broadcast to.
Shape broadcast_shape(const Args& args, Params params);
Shape broadcast_or_fail(const Shape& a, const Shape& b);
// Both of the above.
TensorType promoted(const Args& args, Params params);

// Integers become the default dtype, as in `sin`.
DType to_float(DType dtype);
// Integers widen, as in `sum`.
DType accumulated(DType dtype);
// The first operand with `to_float` applied.
TensorType floated(const Args& args);
// The first operand in the `dtype` argument, if there is one.
TensorType converted(const Args& args);
// The first operand's type, provided that `dim` is one of its dims.
TensorType along_dim(const Args& args);

Shape reduced(const Shape& shape, const std::vector<int>& dims, bool keepdim);
Shape with_size(Shape shape, int dim, int64_t size);
// The last `count` sizes, and all but those.
Shape last(const Shape& shape, int count);
Shape without_last(const Shape& shape, int count);
Shape concat(Shape front, const Shape& back);

// Each of these skips an argument that is `none` or a number.
void require_shape(const Args& args, std::string_view param, const Shape& shape);
void require_broadcasts_to(const Args& args, std::string_view param, const Shape& shape);
void require_dtype(const Args& args, std::string_view param, DTypes dtypes);
void require_input_dtype(const Args& args, Params params);
// The first operand's dtype and shape.
void require_like_input(const Args& args, Params params);
// An int64 tensor, whose values a generated program must keep below `bound`.
void require_indices(const Args& args, std::string_view param, int64_t bound);

// What Python's `start:end:step` selects, from the parameters with those names and `dim`.
Shape sliced_shape(const Args& args);
// What `select(dim, index)` selects.
Shape selected_shape(const Args& args);
// What `diagonal(offset, dim1, dim2)` selects, from the parameters with those names.
Shape diagonal_shape(const Args& args);

}  // namespace gradiff
