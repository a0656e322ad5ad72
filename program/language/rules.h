#pragma once

#include <array>
#include <initializer_list>

#include "program/language/args.h"

// The building blocks of ops' shape and dtype rules. Each throws RuleError for operands that do not
// fit.
namespace gradiff {

using Params = std::initializer_list<std::string_view>;

// Computes `torch.result_type` from operands that are added one at a time.
class Promotion {
 public:
  void add_tensor(DType dtype, int rank) { add(rank > 0 ? 0 : 1, dtype); }
  void add_number(const Value& number);
  DType result() const;

 private:
  void add(size_t tier, DType dtype);

  // The promoted dtype so far for each kind of operand, in falling priority: tensors with dims,
  // 0-dim tensors, and Python numbers. A later kind affects the result only if its dtype is of a
  // higher category, as a float is to an integer.
  std::array<std::optional<DType>, 3> tiers_;
};

// Computes `torch.result_type` of the named arguments, and skips any that is `none`.
DType result_type(const Args& args, Params params);
// The shape that the tensors among the named arguments broadcast to.
Shape broadcast_shape(const Args& args, Params params);
Shape broadcast_or_fail(const Shape& a, const Shape& b);
// The type of a pointwise op's result, with the promoted dtype and the broadcast shape of the named
// arguments.
TensorType promoted(const Args& args, Params params);

// The result dtype of an op such as `sin`, which turns integers into float32.
DType to_float(DType dtype);
// The result dtype of an op such as `sum`, which widens integers to int64.
DType accumulated(DType dtype);
// The first operand's type, with an integer dtype replaced by float32.
TensorType floated(const Args& args);
// The first operand's type, with the dtype replaced by the argument `dtype` if that is given.
TensorType converted(const Args& args);
// Checks that the argument `dim` is a dim of the first operand, and returns that operand's type.
TensorType along_dim(const Args& args);

Shape reduced(const Shape& shape, const std::vector<int>& dims, bool keepdim);
Shape with_size(Shape shape, int dim, int64_t size);
// `last` returns the last `count` sizes of a shape, and `without_last` the sizes before those.
Shape last(const Shape& shape, int count);
Shape without_last(const Shape& shape, int count);
Shape concat(Shape front, const Shape& back);

// Each `require_` function throws RuleError if a tensor argument has the wrong shape or dtype. An
// argument that is `none` or a number is accepted without a check.
void require_shape(const Args& args, std::string_view param, const Shape& shape);
void require_broadcasts_to(const Args& args, std::string_view param, const Shape& shape);
void require_dtype(const Args& args, std::string_view param, DTypes dtypes);
void require_input_dtype(const Args& args, Params params);
// Requires the named arguments to have the first operand's dtype and shape.
void require_like_input(const Args& args, Params params);
// Requires an int64 tensor. In a generated program its values must also be known to be below
// `bound`.
void require_indices(const Args& args, std::string_view param, int64_t bound);

// The shape of the slice `start:end:step` along `dim`, read from the arguments with those names.
Shape sliced_shape(const Args& args);
// The shape of `x.select(dim, index)`, read from the arguments with those names.
Shape selected_shape(const Args& args);
// The shape of `x.diagonal(offset, dim1, dim2)`, read from the arguments with those names.
Shape diagonal_shape(const Args& args);

}  // namespace gradiff
