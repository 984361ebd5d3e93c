#include <fmt/core.h>

#include <filesystem>

#include "harness/targets/kernels/kernel.h"
#include "harness/targets/kernels/library.h"

namespace cobatch::kernel {
namespace {

class Blas final : public Kernel {
 public:
  explicit Blas(const std::string& name)
      : name_(name),
        library_(std::filesystem::is_regular_file(name) ? std::filesystem::absolute(name).string() : name),
        sgemm_(library_.require<Sgemm>("cblas_sgemm")) {
    for (const char* symbol : {"openblas_set_num_threads", "bli_thread_set_num_threads",
                               "MKL_Set_Num_Threads", "omp_set_num_threads"}) {
      if (set_threads_ == nullptr) set_threads_ = library_.find<void(int64_t)>(symbol);
    }
  }

  Description describe() const override {
    return {.name = name_,
            .versions = versions(),
            .device = cpu_name(),
            .ops = {Op::kMatmul},
            .dtypes = {Dtype::kF32},
            .takes_threads = set_threads_ != nullptr};
  }

  double run(const Call& call) override {
    constexpr int kRowMajor = 101;
    constexpr int kAsItIs = 111;
    constexpr int kTransposed = 112;
    if (set_threads_ != nullptr && std::exchange(threads_, call.threads) != call.threads)
      set_threads_(threads_);
    const Tensor& x = call.tensors[0];
    const Tensor& w = call.tensors[1];
    return seconds_of([&] {
      sgemm_(kRowMajor, kAsItIs, kTransposed, x.dims[0], w.dims[0], w.dims[1], 1.0F, x.as<float>(), x.dims[1],
             w.as<float>(), w.dims[1], 0.0F, call.tensors[2].as<float>(), w.dims[0]);
    });
  }

 private:
  // On x86-64 and AArch64 Linux every integer argument has a 64-bit slot, so this serves libraries of either
  // integer width.
  using Sgemm = void(int, int, int, int64_t, int64_t, int64_t, float, const float*, int64_t, const float*,
                     int64_t, float, float*, int64_t);

  std::string versions() const {
    if (auto* config = library_.find<const char*()>("openblas_get_config")) return config();
    auto* version = library_.find<const char*()>("bli_info_get_version_str");
    return version == nullptr ? "" : fmt::format("BLIS {}", version());
  }

  std::string name_;
  Library library_;
  Sgemm* sgemm_;
  void (*set_threads_)(int64_t) = nullptr;
  size_t threads_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> open_blas(const std::string& name) { return std::make_unique<Blas>(name); }

}  // namespace cobatch::kernel
