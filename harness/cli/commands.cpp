#include "harness/cli/commands.h"

#include <malloc.h>

#include "engine/numerics/contract.h"
#include "harness/cli/common.h"

namespace cobatch {

int run_program(int argc, const char* const* argv) {
  // Each case allocates its tensors anew, and the system would clear fresh pages for them every time.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  try {
    CommandLine line("Shows when a language model's answer depends on the requests batched with it, and why.",
                     fmt::format("cobatch {} (numerics {})", COBATCH_VERSION, kNumericsVersion),
                     "Examples:\n"
                     "  cobatch run scenarios\n"
                     "  cobatch run --help\n\n"
                     "Exit status: 0 as expected, 1 a check failed, 2 bad usage or input,\n"
                     "3 could not run, 4 nothing ran.");
    for (const auto add :
         {add_run, add_accept, add_list, add_init, add_diff, add_report, add_schema, add_hunt, add_speak,
          add_kernel, add_generate, add_tokenize, add_route, add_inspect, add_bench})
      add(line);
    return line.run(argc, argv);
  } catch (const std::exception& error) {
    return static_cast<int>(report_error(error));
  }
}

}  // namespace cobatch
