// cuBLAS, as a framework's linear layer calls it.
#include <cobatch/plugin.h>
#include <cublas_v2.h>

COBATCH_PLUGIN("cublasGemmEx", COBATCH_CUDA, COBATCH_F32 | COBATCH_BF16 | COBATCH_F16, 0)

int cobatch_matmul(const cobatch_matmul_call* call) {
  static cublasHandle_t handle = nullptr;
  static const cublasStatus_t created = cublasCreate(&handle);
  if (created != CUBLAS_STATUS_SUCCESS) return created;
  const int32_t dtype = call->context.dtype;
  const cudaDataType type = dtype == COBATCH_F32    ? CUDA_R_32F
                            : dtype == COBATCH_BF16 ? CUDA_R_16BF
                                                    : CUDA_R_16F;
  const float one = 1;
  const float zero = 0;
  const auto rows = static_cast<int>(call->rows);
  const auto inputs = static_cast<int>(call->inputs);
  const auto outputs = static_cast<int>(call->outputs);
  // cuBLAS is column-major, so this is transpose(y) = w . transpose(x).
  const cublasStatus_t status = cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, outputs, rows, inputs, &one,
                                             call->w, type, inputs, call->x, type, inputs, &zero, call->y,
                                             type, outputs, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? COBATCH_UNSUPPORTED : static_cast<int>(status);
}
