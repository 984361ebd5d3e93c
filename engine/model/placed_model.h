#pragma once

#include "engine/model/model.h"
#include "engine/model/placement.h"
#include "engine/model/source.h"

namespace cobatch {

// As load_model, but the model keeps its source, for placed().
Model load_placed(const ModelSource& source, Placement placement, Team team, bool with_experts = true);

// The same weights in another place. They are loaded when first asked for, and kept. Thread-safe.
const Model& placed(const Model& model, Placement placement);

}  // namespace cobatch
