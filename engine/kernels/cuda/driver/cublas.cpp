#include "engine/kernels/cuda/driver/cublas.h"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "engine/base/error.h"

namespace cobatch::cuda {
namespace {

using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                  const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                                  const void*, void*, cudaDataType, int, cublasComputeType_t,
                                  cublasGemmAlgo_t);
static_assert(sizeof(static_cast<GemmEx>(cublasGemmEx)) > 0, "one of its overloads has this type");

void* open_cublas() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  void* library = dlopen(name.c_str(), RTLD_NOW);
  if (library == nullptr) {
    throw RunError("adaptive kernels on CUDA need cuBLAS; add its folder to LD_LIBRARY_PATH ({})", dlerror());
  }
  return library;
}

class Cublas {
 public:
  void multiply(RowsOf<const Bf16> x, RowsOf<const Bf16> weights, Rows y) const {
    // cuBLAS repeats its results only if no two streams share a handle. This one is never destroyed, as
    // the runtime may be gone before the thread is.
    thread_local cublasHandle_t handle = make_handle();
    const float one = 1.0F;
    const float zero = 0.0F;
    const auto size = [](size_t value) { return static_cast<int>(value); };
    // It reads columns, so it sees each of the three transposed.
    check("cublasGemmEx",
          gemm_(handle, CUBLAS_OP_T, CUBLAS_OP_N, size(y.width), size(y.count), size(x.width), &one,
                weights.data, CUDA_R_16BF, size(weights.stride), x.data, CUDA_R_16BF, size(x.stride), &zero,
                y.data, CUDA_R_32F, size(y.stride), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

 private:
  template <class Function>
  Function find(const char* name) const {
    void* function = dlsym(library_, name);
    if (function == nullptr) throw RunError("this cuBLAS has no {}", name);
    return reinterpret_cast<Function>(function);
  }

  void check(const char* call, cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    throw RunError("{} failed: {}", call,
                   find<decltype(&cublasGetStatusString)>("cublasGetStatusString")(status));
  }

  cublasHandle_t make_handle() const {
    cublasHandle_t handle = nullptr;
    check("cublasCreate", find<decltype(&cublasCreate_v2)>("cublasCreate_v2")(&handle));
    check("cublasSetStream",
          find<decltype(&cublasSetStream_v2)>("cublasSetStream_v2")(handle, cudaStreamPerThread));
    return handle;
  }

  void* library_ = open_cublas();
  GemmEx gemm_ = find<GemmEx>("cublasGemmEx");
};

}  // namespace

void cublas_product(RowsOf<const Bf16> x, RowsOf<const Bf16> weights, Rows y) {
  static const Cublas library;
  library.multiply(x, weights, y);
}

}  // namespace cobatch::cuda
