#include "runtime/native/eager/evaluator.h"

namespace gradiff::native {

Term Evaluator::apply(const Call& call, const Operands& operands) {
  return make_term(call.result,
                   evaluate(call, operands, stored_as(call.result.dtype), kernels_, options_));
}

Term Evaluator::upload(const Type& type, std::span<const double> values) {
  Buffer buffer = kernels_.allocate(stored_as(type.dtype), count_of(type.shape));
  kernels_.upload(values, buffer);
  return make_term(type, std::move(buffer));
}

std::span<const double> Evaluator::download(const Term& term) {
  downloaded_.resize(term->buffer.size);
  kernels_.download(term->buffer, downloaded_);
  return downloaded_;
}

DType Evaluator::stored_as(DType dtype) const {
  if (is_float(dtype)) return dtype;
  return dtype == DType::kBool ? DType::kF32 : DType::kF64;
}

}  // namespace gradiff::native
