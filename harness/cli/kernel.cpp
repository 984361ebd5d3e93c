#include <filesystem>

#include "engine/base/files.h"
#include "engine/base/text.h"
#include "harness/checks/kernel/check_kernel.h"
#include "harness/cli/commands.h"
#include "harness/cli/common.h"
#include "harness/cli/progress.h"
#include "harness/report/kernel_report.h"

namespace cobatch::kernel {
namespace {

struct Arguments {
  std::string plugin;
  std::string blas;
  std::optional<Isa> isa;
  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
  std::vector<std::string> shapes;
  std::string model;
  std::optional<size_t> max_rows;
  std::optional<size_t> sweep;
  std::optional<size_t> threads;
  std::vector<std::string> skip;
  std::string precision;
  std::string against;
  bool require_same_bits = false;
  std::optional<double> timeout;
  std::string json;
  std::string markdown;
  std::string save_call;
};

bool is_builtin(const std::string& name) { return find_name(name, enum_names(KernelMode{})).has_value(); }

std::unique_ptr<Kernel> open_named(const std::string& name, const Arguments& arguments) {
  if (is_builtin(name))
    return open_builtin(parse_enum<KernelMode>("kernel", name),
                        arguments.isa.value_or(available_isas().back()));
  return arguments.blas.empty() ? open_plugin(name) : open_blas(name);
}

std::unique_ptr<Runner> isolate(const std::string& name, const Arguments& arguments) {
  return run_isolated([=] { return open_named(name, arguments); },
                      arguments.timeout.value_or(kDefaultTimeoutSeconds));
}

bool is_record(const std::string& path) {
  if (is_builtin(path)) return false;
  if (!std::filesystem::is_regular_file(path)) return path.ends_with(".json");
  const InputFile file(path);
  return file.size() < 4 || file.read_text(1, 3) != "ELF";
}

std::string command_text(const Arguments& arguments) {
  std::string text = "cobatch kernel";
  const auto add = [&](std::string_view option, const std::string& value) {
    if (!value.empty())
      text += fmt::format("{} {}", option, shell_word(value.starts_with('-') ? "./" + value : value));
  };
  const auto add_number = [&](std::string_view option, const auto& value) {
    if (value) add(option, fmt::to_string(*value));
  };
  add("", arguments.plugin);
  add(" --blas", arguments.blas);
  if (arguments.isa) add(" --isa", std::string(name_of(*arguments.isa)));
  for (const std::string& op : arguments.ops) add(" --op", op);
  for (const std::string& dtype : arguments.dtypes) add(" --dtype", dtype);
  for (const std::string& shape : arguments.shapes) add(" --shape", shape);
  add(" --model", arguments.model);
  add_number(" --max-rows", arguments.max_rows);
  add_number(" --sweep", arguments.sweep);
  add_number(" --threads", arguments.threads);
  for (const std::string& check : arguments.skip) add(" --skip", check);
  add(" --precision", arguments.precision);
  add_number(" --timeout", arguments.timeout);
  add(" --against", arguments.against);
  return arguments.require_same_bits ? text + " --require-same-bits" : text;
}

std::string replay_text(Arguments arguments, const Result& result, std::optional<size_t> max_rows) {
  arguments.ops = {std::string(name_of(result.op))};
  arguments.dtypes = {std::string(name_of(result.dtype))};
  arguments.shapes = {shape_text(result.shape)};
  arguments.max_rows = max_rows;
  arguments.model = arguments.against = "";
  arguments.require_same_bits = false;
  return command_text(arguments);
}

Request make_request(const Arguments& arguments) {
  Request request;
  for (const std::string& op : arguments.ops) request.ops.push_back(parse_enum<Op>("op", op));
  for (const std::string& dtype : arguments.dtypes) request.dtypes.push_back(parse_dtype("dtype", dtype));
  request.shapes = arguments.shapes;
  request.model = arguments.model;
  request.settings.max_rows = arguments.max_rows;
  request.settings.sweep = arguments.sweep;
  request.settings.threads = arguments.threads.value_or(1);
  for (const std::string& check : arguments.skip) request.settings.skip.push_back(parse_skip(check));
  if (!arguments.precision.empty())
    request.settings.precision = parse_dtype("precision", arguments.precision);
  request.require_same_bits = arguments.require_same_bits;
  request.save_call = arguments.save_call;
  request.replay = [&](const Result& result, std::optional<size_t> rows) {
    return replay_text(arguments, result, rows);
  };
  return request;
}

Exit kernel_command(const Arguments& arguments) {
  if (arguments.plugin.empty() == arguments.blas.empty())
    throw InputError("name either a PLUGIN or --blas LIB");
  if (arguments.isa && !is_builtin(arguments.plugin) && !is_builtin(arguments.against))
    throw InputError("--isa applies only to the kernels 'invariant' and 'adaptive'");
  const Output json(arguments.json);
  const Output markdown(arguments.markdown);
  Request request = make_request(arguments);
  std::unique_ptr<Runner> old;
  if (!arguments.against.empty() && is_record(arguments.against)) {
    request.old_record = arguments.against;
  } else if (!arguments.against.empty()) {
    old = isolate(arguments.against, arguments);
    request.old_kernel = old.get();
  }
  Progress progress;
  request.progress = [&](std::string_view what, size_t done, size_t total) {
    progress.show(what, done, total);
  };
  Record record = check_kernel(*isolate(arguments.plugin + arguments.blas, arguments), request);
  record.command = command_text(arguments);
  progress.clear();
  print_result(render_text(record, Console::of(stdout)));
  if (json.wanted()) json.write(serialise(record));
  if (markdown.wanted()) markdown.write(render_markdown(record));
  return record.passed ? Exit::kAsExpected : Exit::kCheckFailed;
}

}  // namespace
}  // namespace cobatch::kernel

void cobatch::add_kernel(CommandLine& line) {
  Command command = line.add("kernel", "Check that a kernel is batch-invariant, and whether its bits changed",
                             "  cobatch kernel my_kernels.so\n"
                             "  cobatch kernel --blas libopenblas.so.0\n"
                             "  cobatch kernel adaptive --op matmul --shape 2048x768\n"
                             "  cobatch kernel new.so --against old.so --markdown review.md");
  kernel::Arguments& arguments = command.runs(kernel::kernel_command);
  command.text("PLUGIN", "", arguments.plugin,
               "A shared library, or the engine's kernels: invariant, adaptive");
  command.text("--blas", "LIB", arguments.blas, "A library that exports cblas_sgemm");
  command.repeatable("--op", "NAME", arguments.ops, "Check only this op");
  command.repeatable("--dtype", "NAME", arguments.dtypes, "Check only this dtype: f32, bf16, f16");
  command.repeatable("--shape", "SHAPE", arguments.shapes, "Sizes of the op, such as 2048x768 for a matmul");
  command.text("--model", "MODEL", arguments.model,
               "Take the shapes of a preset, a checkpoint or a config.json");
  command.number<size_t>("--max-rows", arguments.max_rows, 2, kernel::kMaxRows, "The largest batch");
  command.number<size_t>("--sweep", arguments.sweep, 2, kernel::kMaxRows,
                         "Try every row count up to this one");
  command.count("--threads", arguments.threads, kMaxThreads, "Threads for the sweeps (default 1)");
  command.repeatable("--skip", "CHECK", arguments.skip, "Leave out a check, such as alignment");
  command.text("--precision", "DTYPE", arguments.precision,
               "What the operands of products may be rounded to");
  command.choice("--isa", arguments.isa, "Instruction set of the engine's kernels");
  command.text("--against", "OLD", arguments.against,
               "Compare bits and speed with a library, or a file from --json");
  command.flag("--require-same-bits", arguments.require_same_bits, "Fail if the bits changed");
  command.number<double>("--timeout", arguments.timeout, 0.01, 1e6,
                         "Seconds after which a call has hung (default 60)");
  add_json_option(command, arguments.json);
  command.text("--markdown", "FILE", arguments.markdown, "Write the result for a reviewer");
  command.text("--save-call", "FILE", arguments.save_call, "Write the smallest failing call as safetensors");
}
