// Loops that reach the hardware's limits. hardware.cpp is compiled once for each instruction set.
#pragma once

#include <cstdint>
#include <span>

#include "engine/kernels/cpu/isa.h"

namespace cobatch {

struct HardwareLoops {
  // Reads every word, as several interleaved streams.
  void (*read)(std::span<const uint32_t> words, size_t streams);
  // Runs independent multiply-adds out of registers, and returns how many operations that were.
  double (*multiply)(size_t rounds);
};

template <Isa>
HardwareLoops hardware_loops();

}  // namespace cobatch
