#include "runtime/native/eager/evaluator.h"

namespace gradiff::native {

RawTensor Evaluator::apply(const Call& call, const Operands& operands) {
  return make_raw_tensor(
      call.result, evaluate(call, operands, stored_as(call.result.dtype), kernels_, options_));
}

RawTensor Evaluator::upload(const Type& type, std::span<const double> values) {
  Buffer buffer = kernels_.allocate(stored_as(type.dtype), count_of(type.shape));
  kernels_.upload(values, buffer);
  return make_raw_tensor(type, std::move(buffer));
}

std::span<const double> Evaluator::download(const RawTensor& raw) {
  downloaded_.resize(raw->buffer.size);
  kernels_.download(raw->buffer, downloaded_);
  return downloaded_;
}

DType Evaluator::stored_as(DType dtype) const {
  if (is_float(dtype)) return dtype;
  return dtype == DType::kBool ? DType::kF32 : DType::kF64;
}

}  // namespace gradiff::native
