// A whole kernel check, as the command and the Python package both run it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/checks/kernel/runner.h"

namespace cobatch::kernel {

struct Request {
  std::vector<Op> ops;              // empty: all that the kernel has
  std::vector<Dtype> dtypes;        // likewise
  std::vector<std::string> shapes;  // empty: the model's, or else the defaults
  std::string model;
  Settings settings;

  Runner* old_kernel = nullptr;
  std::string old_record;  // a path
  bool require_same_bits = false;

  std::string save_call;  // a path for the arrays of the smallest failing call

  // How the user asks for the same check of one result, with at most so many rows if that is given.
  std::function<std::string(const Result&, std::optional<size_t>)> replay;
  std::function<void(std::string_view what, size_t done, size_t total)> progress;
};

Record check_kernel(Runner& runner, const Request& request);

}  // namespace cobatch::kernel
