#pragma once

#include <string>
#include <vector>

#include "engine/model/weight_source.h"

namespace cobatch {

struct Amount {
  double parameters = 0;
  double bytes = 0;  // as the engine holds them

  Amount operator+(Amount other) const { return {parameters + other.parameters, bytes + other.bytes}; }
  Amount operator*(double factor) const { return {parameters * factor, bytes * factor}; }
};

// How much of a model there is, and how much of it one token uses.
struct Footprint {
  Amount total;
  Amount embedding;
  std::vector<Amount> experts;  // the routed ones, by layer
  Amount active;                // all but the experts that a token skips
  double read_bytes = 0;   // of weights, by one token: the active ones, less the unused rows of the embedding
  size_t cache_bytes = 0;  // for each token

  // Of the first so many layers.
  Amount all_experts(size_t layers = SIZE_MAX) const;
  std::string summary() const;
};

// The formats are those of `weights`, and without them those that the config suggests. Nothing is read.
Footprint measure(const ModelConfig& config, const WeightSource* weights = nullptr);

inline double count_parameters(const ModelConfig& config) { return measure(config).total.parameters; }

size_t cache_bytes_per_token(const ModelConfig& config);

// "46.70B", and "93.4 GB".
std::string count_text(double count);
std::string bytes_text(double bytes);

}  // namespace cobatch
