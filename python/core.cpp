// The kernel checks for Python. cobatch/_core.pyi is the other side of this file.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "engine/base/files.h"
#include "harness/checks/kernel/check_kernel.h"
#include "harness/checks/kernel/examine.h"
#include "harness/report/kernel_report.h"
#include "harness/scenario/keys.h"

namespace cobatch::kernel {
namespace {

namespace nb = nanobind;

template <class T>
T get(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

// Runs in the caller's process, since PyTorch's threads and CUDA do not survive a fork.
class Function final : public Kernel, public Runner {
 public:
  explicit Function(nb::object adapter) : adapter_(std::move(adapter)) {}

  Description describe() const override {
    return {.name = get<std::string>(adapter_, "name"),
            .versions = get<std::string>(adapter_, "versions"),
            .device = get<std::optional<std::string>>(adapter_, "device_name").value_or(cpu_name()),
            .ops = {parse_enum<Op>("op", get<std::string>(adapter_, "op"))},
            .dtypes = {Dtype::kF32, Dtype::kBf16, Dtype::kF16},
            .takes_threads = get<bool>(adapter_, "takes_threads")};
  }

  double run(const Call& call) override {
    nb::list tensors;
    for (const Tensor& tensor : call.tensors) {
      using Owner = decltype(tensor.owner);
      const nb::capsule owner(new Owner(tensor.owner),
                              [](void* held) noexcept { delete static_cast<Owner*>(held); });
      const nb::ndarray<nb::array_api, uint8_t> memory(tensor.memory.data(), {tensor.memory.size()}, owner);
      tensors.append(nb::make_tuple(tensor.name, std::string(name_of(tensor.role)),
                                    std::string(name_of(tensor.dtype)), tensor.dims, memory, tensor.start,
                                    tensor.start + tensor.bytes()));
    }
    try {
      return nb::cast<double>(adapter_(tensors, call.scalar, call.threads));
    } catch (nb::python_error& error) {
      if (error.matches(PyExc_NotImplementedError)) throw Declined();
      if (!error.matches(PyExc_Exception)) throw;
      nb::raise_from(error, PyExc_RuntimeError, "the kernel failed on %s with %s", label_.c_str(),
                     call_text(call.op, batch_).c_str());
    }
  }

  Result examine(const Job& job) override { return kernel::examine(*this, job, watch(job)); }
  std::string dump_calls(const Job& job, const Finding& finding) override {
    return kernel::dump_calls(*this, job, finding, watch(job));
  }

 private:
  Watcher watch(const Job& job) {
    label_ = label({.op = job.op, .dtype = job.dtype, .shape = job.shape});
    return [this](const Batch* batch) {
      if (batch != nullptr) batch_ = *batch;
    };
  }

  nb::object adapter_;
  std::string label_;
  Batch batch_;
};

std::optional<size_t> get_count(nb::handle options, const char* name, int64_t least, int64_t most) {
  const auto value = get<std::optional<int64_t>>(options, name);
  if (value && (*value < least || *value > most))
    throw InputError("{} must be from {} to {}, not {}", name, least, most, *value);
  return value;
}

Settings read_settings(nb::handle options) {
  Settings settings;
  settings.max_rows = get_count(options, "max_rows", 2, kMaxRows);
  settings.sweep = get_count(options, "sweep", 2, kMaxRows);
  settings.threads = get_count(options, "threads", 1, kMaxThreads).value_or(1);
  for (const std::string& check : get<std::vector<std::string>>(options, "skip"))
    settings.skip.push_back(parse_skip(check));
  if (const auto precision = get<std::optional<std::string>>(options, "precision"))
    settings.precision = parse_dtype("precision", *precision);
  using Array = std::tuple<std::string, std::string, size_t, nb::bytes>;
  for (const auto& [role, dtype, width, rows] : get<std::vector<Array>>(options, "arrays")) {
    const auto bytes = std::as_bytes(std::span(rows.c_str(), rows.size()));
    settings.arrays.push_back({parse_enum<Role>("role", role),
                               parse_enum<Dtype>("dtype", dtype),
                               width,
                               {bytes.begin(), bytes.end()}});
  }
  return settings;
}

std::tuple<std::string, std::string, std::string> check(nb::object adapter, nb::object old_adapter,
                                                        nb::handle options) {
  Function function(std::move(adapter));
  std::optional<Function> old;
  Request request;
  if (!old_adapter.is_none()) request.old_kernel = &old.emplace(std::move(old_adapter));
  request.dtypes = {parse_dtype("dtype", get<std::string>(options, "dtype"))};
  request.shapes = get<std::vector<std::string>>(options, "shapes");
  request.model = get<std::string>(options, "model");
  request.settings = read_settings(options);
  request.old_record = get<std::string>(options, "old_record");
  request.require_same_bits = get<bool>(options, "require_same_bits");
  request.save_call = get<std::string>(options, "save_call");
  request.replay = [&](const Result& result, std::optional<size_t> rows) {
    return nb::cast<std::string>(options.attr("replay")(result.shape, rows));
  };
  Record record = check_kernel(function, request);
  record.command = get<std::string>(options, "command");
  return {serialise(record), render_text(record, {}), render_markdown(record)};
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
}

}  // namespace
}  // namespace cobatch::kernel

NB_MODULE(_core, module) {
  nanobind::register_exception_translator(cobatch::kernel::translate);
  module.attr("version") = COBATCH_VERSION;
  module.def("check", cobatch::kernel::check, nanobind::arg("adapter"), nanobind::arg("old_adapter").none(),
             nanobind::arg("options"));
  module.def("write_file",
             [](const std::string& path, const std::string& text) { cobatch::write_file(path, text); });
}
