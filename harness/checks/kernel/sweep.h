// Sweeps, since a kernel's choices need not be monotonic in the size. A row's bits are compared with those at
// one row fewer, so a clean sweep ties every row to the call in which it first appeared.
#pragma once

#include "harness/checks/kernel/comparer.h"
#include "harness/checks/kernel/plan.h"

namespace cobatch::kernel {

// Fills in the switches and the row counts that agree, and adds a fingerprint.
void sweep_rows(Rig& rig, const Plan& plan, const Batch& base, Comparer& comparer, Result& result);

// Moves the rows of a batch of fixed size onto the same experts, one at a time.
void sweep_experts(Rig& rig, const Plan& plan, const Batch& base, Comparer& comparer, Result& result);

// Adds what else a later comparison needs: more fingerprints, samples and timings.
void take_baseline(Rig& rig, const Plan& plan, const Batch& base, Result& result);

}  // namespace cobatch::kernel
