#include <iostream>

#include "engine/base/json_file.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/targets/program/engine_speaker.h"

namespace cobatch {
namespace {

Exit speak_command(const EngineArguments& arguments) {
  const ModelSource source = open_model(arguments);
  EngineSpeaker speaker(source, choose_settings(arguments, source.config), choose_machine(arguments.machine));
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = speaker.answer(parse_json(line, "the message"));
    } catch (const InputError& error) {
      reply = {{"error", error.what()}};
    }
    print_result(compact_json(reply) + '\n');
  }
  return Exit::kAsExpected;
}

}  // namespace

void add_speak(CommandLine& line) {
  Command command = line.add("speak", "Have the reference engine answer the step protocol on standard input",
                             R"(  echo '{"op": "hello", "protocol": 1}' | cobatch speak --model tiny)");
  add_engine_options(command, command.runs(speak_command));
}

}  // namespace cobatch
