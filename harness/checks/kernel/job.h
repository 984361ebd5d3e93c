#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/config.h"
#include "harness/checks/kernel/problem.h"

namespace cobatch::kernel {

constexpr size_t kMaxRows = 65536;

struct Settings {
  std::optional<size_t> max_rows;  // no call has more, but for a sequence's whole prefill
  std::optional<size_t> sweep;     // every row count up to here, whatever it costs
  size_t threads = 1;              // of the sweep
  std::vector<Check> skip;
  std::optional<Dtype> precision;
  std::vector<RowwiseArray> arrays;
};

// The work behind one Result.
struct Job {
  Op op = Op::kMatmul;
  Dtype dtype = Dtype::kF32;
  Shape shape;
  Settings settings;
};

std::unique_ptr<Problem> make_problem(const Job& job);

// Short, odd and long inner sizes, then a real model's.
std::vector<Shape> default_shapes(Op op);

// Empty if the model has no such op.
std::vector<Shape> model_shapes(Op op, const ModelConfig& config);

// These throw an InputError.
Shape parse_shape(Op op, std::string_view text);
Dtype parse_dtype(std::string_view what, std::string_view text);
Check parse_skip(std::string_view text);

}  // namespace cobatch::kernel
