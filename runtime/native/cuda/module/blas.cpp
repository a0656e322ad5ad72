#include "runtime/native/cuda/module/blas.h"

namespace gradiff::native::cuda {
namespace {

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) throw Unsupported("a product that cuBLAS declines");
  throw EnvironmentError(std::string("cuBLAS failed to ") + doing + ": " +
                         cublasGetStatusString(status));
}

cudaDataType_t data_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::kF64 ? CUDA_R_64F : CUDA_R_32F;
}

cublasComputeType_t compute_type(Compute compute) {
  if (compute == Compute::kFloat64) return CUBLAS_COMPUTE_64F;
  return compute == Compute::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasOperation_t operation(const Matrices& matrices) {
  return matrices.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

auto describe(const Matrices& matrices, DType dtype) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, data_type(dtype), matrices.rows, matrices.columns,
                                   matrices.leading),
        "describe a matrix");
  return Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>(layout);
}

auto describe(const GemmPlan& plan, const Buffer& bias) {
  cublasLtMatmulDesc_t created = nullptr;
  const cudaDataType_t scale = plan.compute == Compute::kFloat64 ? CUDA_R_64F : CUDA_R_32F;
  check(cublasLtMatmulDescCreate(&created, compute_type(plan.compute), scale),
        "describe a product");
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product(created);
  const auto set = [&]<class T>(cublasLtMatmulDescAttributes_t attribute, T value) {
    check(cublasLtMatmulDescSetAttribute(created, attribute, &value, sizeof(T)),
          "set an attribute");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, operation(plan.a));
  set(CUBLASLT_MATMUL_DESC_TRANSB, operation(plan.b));
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.memory.get());
  return product;
}

auto preferences(const GemmPlan& plan) {
  cublasLtMatmulPreference_t created = nullptr;
  check(cublasLtMatmulPreferenceCreate(&created), "create preferences");
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owned(created);
  const uint64_t bytes = plan.workspace_bytes;
  check(cublasLtMatmulPreferenceSetAttribute(created, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &bytes, sizeof bytes),
        "limit the workspace");
  return owned;
}

}  // namespace

Blas::Blas(const Stream& stream) : stream_(stream) {
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "start");
  handle_.reset(handle);
  check(cublasSetStream(handle, stream.get()), "take the stream");
  cublasLtHandle_t lt = nullptr;
  check(cublasLtCreate(&lt), "start cuBLASLt");
  lt_.reset(lt);
}

void Blas::multiply(const GemmPlan& plan, const Buffer& a, const Buffer& b, const Buffer& c) const {
  const cudaDataType_t type = data_type(c.dtype);
  check(cublasGemmStridedBatchedEx(handle_.get(), operation(plan.a), operation(plan.b), plan.m,
                                   plan.n, plan.k, one_for(c.dtype), a.memory.get(), type,
                                   plan.a.leading, plan.a.batch_stride, b.memory.get(), type,
                                   plan.b.leading, plan.b.batch_stride, zero_for(c.dtype),
                                   c.memory.get(), type, plan.c.leading, plan.c.batch_stride,
                                   plan.batch, compute_type(plan.compute), CUBLAS_GEMM_DEFAULT),
        "multiply");
}

void Blas::multiply_and_add(const GemmPlan& plan, const Buffer& a, const Buffer& b,
                            const Buffer& bias, const Buffer& c) const {
  const auto product = describe(plan, bias);
  const auto of_a = describe(plan.a, c.dtype);
  const auto of_b = describe(plan.b, c.dtype);
  const auto of_c = describe(plan.c, c.dtype);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(lt_.get(), product.get(), of_a.get(), of_b.get(), of_c.get(),
                                       of_c.get(), preferences(plan).get(), 1, &best, &found),
        "choose an algorithm");
  if (found == 0) throw Unsupported("a product that cuBLASLt has no algorithm for");
  const std::shared_ptr<void> workspace = stream_.allocate_bytes(best.workspaceSize);
  check(cublasLtMatmul(lt_.get(), product.get(), one_for(c.dtype), a.memory.get(), of_a.get(),
                       b.memory.get(), of_b.get(), zero_for(c.dtype), c.memory.get(), of_c.get(),
                       c.memory.get(), of_c.get(), &best.algo, workspace.get(), best.workspaceSize,
                       stream_.get()),
        "multiply with a bias");
}

}  // namespace gradiff::native::cuda
