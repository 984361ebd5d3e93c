#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/kernels/ops.h"
#include "engine/model/model.h"
#include "engine/model/trace.h"
#include "engine/routing/router.h"
#include "engine/runtime/padding.h"
#include "engine/runtime/page_allocator.h"
#include "engine/runtime/sampler.h"
#include "engine/runtime/scheduler.h"

namespace cobatch {

// All that decides how a model runs. Any part can be replaced or wrapped.
struct EngineParts {
  std::unique_ptr<Ops> ops;
  std::unique_ptr<Router> router;
  std::unique_ptr<Scheduler> scheduler = std::make_unique<Scheduler>();
  std::unique_ptr<PageAllocator> pages = std::make_unique<PageAllocator>();
  std::unique_ptr<Sampler> sampler = std::make_unique<Sampler>();
  PaddingRule padding{};
  size_t page_size = 16;
};

// Throws an InputError if the model cannot serve the request.
void check_request(const Request& request, const ModelConfig& config);

// Runs the requests to their end from an empty cache, and returns the tokens that each generated.
std::vector<std::vector<Token>> serve(const Model& model, EngineParts& parts,
                                      std::span<const Request> requests, Observer& observer);

}  // namespace cobatch
