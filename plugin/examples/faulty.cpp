// Accurate, and still batch-dependent: small batches get more partial sums.
#include <cobatch/plugin.h>

COBATCH_PLUGIN("more lanes for small batches", COBATCH_HOST, COBATCH_F32, 0)

namespace {

template <int kLanes>
float dot(const float* a, const float* b, int64_t count) {
  float sums[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return sums[0];
}

}  // namespace

int cobatch_matmul(const cobatch_matmul_call* call) {
  const auto sum = call->rows <= 8 ? dot<16> : dot<8>;
  for (int64_t row = 0; row < call->rows; ++row) {
    for (int64_t output = 0; output < call->outputs; ++output) {
      static_cast<float*>(call->y)[row * call->outputs + output] =
          sum(static_cast<const float*>(call->x) + row * call->inputs,
              static_cast<const float*>(call->w) + output * call->inputs, call->inputs);
    }
  }
  return COBATCH_OK;
}
