#include "harness/cli/commands.h"
#include "harness/ranks/launch.h"

int main(int argc, char** argv) {
  return cobatch::launch([&] { return cobatch::run_program(argc, argv); });
}
