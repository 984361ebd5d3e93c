// Declares commands and options. CLI11 is slow to compile, so only command_line.cpp includes it.
#pragma once

#include <fmt/format.h>

#include <charconv>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/names.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace cobatch {

enum class Exit : uint8_t { kAsExpected, kCheckFailed, kBadInput, kCouldNotRun, kNothingRan };

// Targets must outlive the parsing.
class Command {
 public:
  struct Option {
    CLI::Option* option;
    void required() const;
  };

  explicit Command(CLI::App& app, std::function<int()>& action) : app_(app), action_(action) {}

  // Returns the arguments that `command` will be called with, for the options to fill.
  template <class Arguments, class Status>
  Arguments& runs(Status (*command)(const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    set_action([=] { return static_cast<int>(command(*arguments)); });
    return *arguments;
  }

  // A name without dashes is a positional argument.
  Option option(const std::string& name, const std::string& kind, const std::string& help,
                const std::function<void(const std::string&)>& read);
  void flag(const std::string& name, bool& target, const std::string& help);
  void repeatable(const std::string& name, const std::string& kind, std::vector<std::string>& target,
                  const std::string& help);
  Option paths(std::vector<std::string>& target, const std::string& help);

  template <class Target>
  Option text(const std::string& name, const std::string& kind, Target& target, const std::string& help) {
    return option(name, kind, help, [=, &target](const std::string& value) {
      if (value.empty()) throw InputError("{} is empty", name);
      target = value;
    });
  }

  // Strictly decimal: CLI11's own conversion would read 010 as 8.
  template <class Number, class Target>
  Option number(const std::string& name, Target& target, Number least, Number most, const std::string& help) {
    return option(name, std::is_integral_v<Number> ? "N" : "X", help, [=, &target](const std::string& value) {
      Number parsed{};
      const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), parsed);
      if (error != std::errc() || end != value.data() + value.size() ||
          !(parsed >= least && parsed <= most)) {
        throw InputError("{} must be a {}number from {} to {}, not '{}'", name,
                         std::is_integral_v<Number> ? "whole " : "", least, most, value);
      }
      target = parsed;
    });
  }

  template <class Target>
  Option count(const std::string& name, Target& target, size_t most, const std::string& help) {
    return number<size_t>(name, target, 1, most, help);
  }

  template <Named Enum>
  Option choice(const std::string& name, std::optional<Enum>& target, const std::string& help) {
    return option(name, "NAME", fmt::format("{}: {}", help, fmt::join(enum_names(Enum{}), ", ")),
                  [=, &target](const std::string& value) { target = parse_enum<Enum>(name, value); });
  }

 private:
  void set_action(const std::function<int()>& action);

  CLI::App& app_;
  std::function<int()>& action_;
};

class CommandLine {
 public:
  CommandLine(const std::string& summary, const std::string& version, const std::string& footer);
  ~CommandLine();

  Command add(const std::string& name, const std::string& summary, const std::string& examples);

  // Runs the command that the arguments name, and returns its exit status.
  int run(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
  std::function<int()> action_;
};

}  // namespace cobatch
