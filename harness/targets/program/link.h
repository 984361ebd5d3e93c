#pragma once

#include "harness/record/json.h"
#include "harness/targets/outside_target.h"
#include "harness/targets/process/child.h"

namespace cobatch {

// A running program that answers each line of JSON with one.
class Link {
 public:
  Link(const ProgramSpec& spec, const OutsideOptions& options);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  // Gives the reply to `read`. Every failure, and an InputError from `read`, is a RunError that names the
  // program.
  void ask(const Json& message, FunctionRef<void(const nlohmann::json&)> read);

 private:
  std::string exchange(const Json& message);

  std::string name_;
  double reply_seconds_;
  Child child_;
};

}  // namespace cobatch
