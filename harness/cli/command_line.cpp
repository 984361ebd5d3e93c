#include "harness/cli/command_line.h"

#include <CLI/CLI.hpp>

namespace cobatch {

void Command::Option::required() const { option->required(); }

Command::Option Command::option(const std::string& name, const std::string& kind, const std::string& help,
                                const std::function<void(const std::string&)>& read) {
  return {app_.add_option_function<std::string>(name, read, help)->type_name(kind)};
}

void Command::flag(const std::string& name, bool& target, const std::string& help) {
  app_.add_flag(name, target, help);
}

void Command::repeatable(const std::string& name, const std::string& kind, std::vector<std::string>& target,
                         const std::string& help) {
  app_.add_option(name, target, help)->type_name(kind)->allow_extra_args(false);
}

Command::Option Command::paths(std::vector<std::string>& target, const std::string& help) {
  return {app_.add_option("PATH", target, help)->type_name("")};
}

void Command::set_action(const std::function<int()>& action) {
  app_.callback([action, &chosen = action_] { chosen = action; });
}

CommandLine::CommandLine(const std::string& summary, const std::string& version, const std::string& footer)
    : app_(std::make_unique<CLI::App>(summary, "cobatch")) {
  app_->set_version_flag("--version", version);
  app_->require_subcommand(0, 1);
  app_->footer(footer);
}

CommandLine::~CommandLine() = default;

Command CommandLine::add(const std::string& name, const std::string& summary, const std::string& examples) {
  return Command(*app_->add_subcommand(name, summary)->footer("Examples:\n" + examples), action_);
}

int CommandLine::run(int argc, const char* const* argv) {
  if (argc > 1 && argv[1][0] != '-') {
    std::vector<std::string_view> names;
    for (const CLI::App* command : app_->get_subcommands({})) names.push_back(command->get_name());
    parse_name("command", argv[1], names);
  }
  try {
    app_->parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return static_cast<int>(app_->exit(error) == 0 ? Exit::kAsExpected : Exit::kBadInput);
  }
  if (action_) return action_();
  std::fputs(app_->help().c_str(), stderr);
  return static_cast<int>(Exit::kBadInput);
}

}  // namespace cobatch
