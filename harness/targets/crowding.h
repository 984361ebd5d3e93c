#pragma once

#include "harness/scenario/cases.h"
#include "harness/targets/machine.h"

namespace cobatch {

// Crowding tokens are those whose own routing overlaps most with that of the probe's last prompt token,
// which decides its first answer. The model runs dropless and invariant for this, so all engines get the same
// crowd.
Crowds find_crowds(const std::shared_ptr<const Model>& model, const Scenario& scenario,
                   const Machine& machine);

}  // namespace cobatch
