// oneDNN has a GEMM, but not under the name that --blas looks for.
#include <cobatch/plugin.h>
#include <dnnl.h>
#include <omp.h>

#include <string>

namespace {

const char* name() {
  const dnnl_version_t* version = dnnl_version();
  static const std::string text = "oneDNN " + std::to_string(version->major) + '.' +
                                  std::to_string(version->minor) + '.' + std::to_string(version->patch);
  return text.c_str();
}

}  // namespace

COBATCH_PLUGIN(name(), COBATCH_HOST, COBATCH_F32, 0)

int cobatch_matmul(const cobatch_matmul_call* call) {
  omp_set_num_threads(call->context.threads);
  return dnnl_sgemm('N', 'T', call->rows, call->outputs, call->inputs, 1, static_cast<const float*>(call->x),
                    call->inputs, static_cast<const float*>(call->w), call->inputs, 0,
                    static_cast<float*>(call->y), call->outputs);
}
