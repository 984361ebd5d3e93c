#pragma once

#include "harness/targets/outside_target.h"

namespace cobatch {

// Waits for the server, asks for its limits, and warms it up. `has_text` says that some prompts are text.
std::shared_ptr<const OutsideTarget> connect_to_server(const ServerSpec& spec, const OutsideOptions& options,
                                                       bool has_text);

}  // namespace cobatch
