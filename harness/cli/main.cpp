#include "harness/cli/commands.h"

int main(int argc, char** argv) { return cobatch::run_program(argc, argv); }
