#pragma once

#include "engine/base/rows.h"
#include "engine/numerics/rounding.h"

namespace cobatch::cuda {

// y = x . transpose(weights), on this thread's stream. The first call loads cuBLAS.
void cublas_product(RowsOf<const Bf16> x, RowsOf<const Bf16> weights, Rows y);

}  // namespace cobatch::cuda
