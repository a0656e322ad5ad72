#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include "runtime/native/cuda/module/stream.h"
#include "runtime/native/cuda/plans.h"

namespace gradiff::native::cuda {

// Multiplies matrices with cuBLAS. A product with a bias uses cuBLASLt, whose epilogue adds the
// bias.
class Blas {
 public:
  explicit Blas(const Stream& stream);

  void multiply(const GemmPlan& plan, const Buffer& a, const Buffer& b, const Buffer& c) const;
  void multiply_and_add(const GemmPlan& plan, const Buffer& a, const Buffer& b, const Buffer& bias,
                        const Buffer& c) const;

 private:
  const Stream& stream_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
  Owned<cublasLtHandle_t, cublasLtDestroy> lt_;
};

}  // namespace gradiff::native::cuda
