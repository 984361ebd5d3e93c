// The options for servers and programs, which run, accept and hunt share.
#pragma once

#include "harness/checks/suite.h"
#include "harness/cli/command_line.h"
#include "harness/targets/outside_target.h"

namespace cobatch {

void add_outside_options(Command& command, OutsideOptions& options);

// As select_suite, but with no path it takes the default suite for --server. It also checks the options
// against the selected engines.
Suite select_suite(Selection selection, const OutsideOptions& options);

}  // namespace cobatch
