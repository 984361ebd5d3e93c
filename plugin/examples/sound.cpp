// A triple loop. Every sum is one chain, whatever the batch.
#include <cobatch/plugin.h>

COBATCH_PLUGIN("triple loop", COBATCH_HOST, COBATCH_F32, 0)

int cobatch_matmul(const cobatch_matmul_call* call) {
  const auto* x = static_cast<const float*>(call->x);
  const auto* w = static_cast<const float*>(call->w);
  for (int64_t row = 0; row < call->rows; ++row) {
    for (int64_t output = 0; output < call->outputs; ++output) {
      float sum = 0;
      for (int64_t i = 0; i < call->inputs; ++i)
        sum += x[row * call->inputs + i] * w[output * call->inputs + i];
      static_cast<float*>(call->y)[row * call->outputs + output] = sum;
    }
  }
  return COBATCH_OK;
}
