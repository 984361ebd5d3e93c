// run(call, shared memory) for every alternative of Call.
#pragma once

#include "engine/kernels/cuda/device/attention.h"
#include "engine/kernels/cuda/device/few_rows.h"
#include "engine/kernels/cuda/device/many_rows.h"
#include "engine/kernels/cuda/device/routing.h"
#include "engine/kernels/cuda/device/rowwise.h"
