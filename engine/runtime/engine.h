#pragma once

#include <span>
#include <vector>

#include "engine/model/model.h"
#include "engine/model/trace.h"
#include "engine/runtime/parts.h"

namespace cobatch {

// Throws an InputError if the model cannot serve the request.
void check_request(const Request& request, const ModelConfig& config);

// Runs the requests to their end from an empty cache, and returns the tokens that each generated.
std::vector<std::vector<Token>> serve(const Model& model, EngineParts& parts,
                                      std::span<const Request> requests, Observer& observer);

}  // namespace cobatch
