#pragma once

#include "harness/targets/program/link.h"
#include "harness/targets/program/protocol.h"

namespace cobatch {

// Plays a batch's scripts on a program, step by step, with the reference engine's scheduler and sampler.
Run drive(Link& link, const protocol::Hello& hello, std::span<const Member> members, size_t step_tokens);

}  // namespace cobatch
