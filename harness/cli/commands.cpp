#include "harness/cli/commands.h"

#include "engine/numerics/contract.h"
#include "harness/report/console.h"

namespace cobatch {
namespace {

int report_error(const std::exception& error, Exit status) {
  std::fprintf(stderr, "cobatch: %s\n", printable(error.what()).c_str());
  return static_cast<int>(status);
}

}  // namespace

int run_program(int argc, const char* const* argv) {
  try {
    CommandLine line("Shows when a language model's answer depends on the requests batched with it, and why.",
                     fmt::format("cobatch {} (numerics {})", COBATCH_VERSION, kNumericsVersion),
                     "Examples:\n"
                     "  cobatch run scenarios\n"
                     "  cobatch run --help\n\n"
                     "Exit status: 0 as expected, 1 a check failed, 2 bad usage or input,\n"
                     "3 could not run, 4 nothing ran.");
    for (const auto add : {add_run, add_generate, add_route, add_bench}) add(line);
    return line.run(argc, argv);
  } catch (const InputError& error) {
    return report_error(error, Exit::kBadInput);
  } catch (const std::exception& error) {
    return report_error(error, Exit::kCouldNotRun);
  }
}

}  // namespace cobatch
