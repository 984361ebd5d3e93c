#pragma once

#include <filesystem>
#include <string>

#include "engine/model/source.h"

namespace cobatch {

// The body of a [model] table for a scenario at `to`, of a model that the file `from` names.
std::string model_table(const ModelSource& model, const std::filesystem::path& from,
                        const std::filesystem::path& to);

}  // namespace cobatch
