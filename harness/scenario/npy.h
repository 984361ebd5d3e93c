#pragma once

#include <filesystem>
#include <vector>

namespace cobatch {

struct FloatArray {
  std::vector<size_t> shape;
  std::vector<float> values;  // row-major
};

// Reads a NumPy file of float16, float32 or float64, in C or Fortran order.
FloatArray read_npy(const std::filesystem::path& path, size_t max_values);

}  // namespace cobatch
