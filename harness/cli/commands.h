#pragma once

#include "harness/cli/command_line.h"

namespace cobatch {

// Each is defined in the file of its name.
void add_run(CommandLine& line);
void add_accept(CommandLine& line);
void add_list(CommandLine& line);
void add_init(CommandLine& line);
void add_diff(CommandLine& line);
void add_report(CommandLine& line);
void add_schema(CommandLine& line);
void add_hunt(CommandLine& line);
void add_generate(CommandLine& line);
void add_tokenize(CommandLine& line);
void add_inspect(CommandLine& line);
void add_speak(CommandLine& line);
void add_route(CommandLine& line);
void add_kernel(CommandLine& line);
void add_bench(CommandLine& line);

// The whole program. Errors become a message and an exit status.
int run_program(int argc, const char* const* argv);

}  // namespace cobatch
