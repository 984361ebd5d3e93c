#include "plugin/include/cobatch/plugin.h"

#include <filesystem>
#include <optional>

#include "harness/targets/kernels/cuda_mirror.h"
#include "harness/targets/kernels/kernel.h"
#include "harness/targets/kernels/library.h"

namespace cobatch::kernel {
namespace {

constexpr int64_t kMaxScratchBytes = int64_t{1} << 30;

std::string symbol_of(Op op) { return fmt::format("cobatch_{}", name_of(op)); }
int32_t flag_of(Dtype dtype) { return 1 << static_cast<int>(dtype); }

class Plugin final : public Kernel {
 public:
  explicit Plugin(const std::string& path) : library_(std::filesystem::absolute(path).string()) {
    const cobatch_plugin_info* info = library_.require<const cobatch_plugin_info*()>("cobatch_plugin")();
    if (info == nullptr) throw InputError("{}: cobatch_plugin returned null", path);
    if (info->version != COBATCH_PLUGIN_VERSION) {
      throw InputError("{}: the plugin has interface version {}, and this cobatch needs {}", path,
                       info->version, COBATCH_PLUGIN_VERSION);
    }
    if (info->device != COBATCH_HOST && info->device != COBATCH_CUDA)
      throw InputError("{}: the device must be COBATCH_HOST or COBATCH_CUDA", path);
    if (info->scratch_bytes < 0 || info->scratch_bytes > kMaxScratchBytes)
      throw InputError("{}: scratch_bytes must be from 0 to {}", path, kMaxScratchBytes);
    for (Op op{}; op != Op::kRowwise; op = static_cast<Op>(static_cast<int>(op) + 1)) {
      if (library_.find<void()>(symbol_of(op)) != nullptr) description_.ops.push_back(op);
    }
    for (const Dtype dtype : {Dtype::kF32, Dtype::kBf16, Dtype::kF16}) {
      if ((info->dtypes & flag_of(dtype)) != 0) description_.dtypes.push_back(dtype);
    }
    if (description_.ops.empty()) throw InputError("{}: it exports no op, such as cobatch_matmul", path);
    if (description_.dtypes.empty()) throw InputError("{}: it names no dtype, such as COBATCH_F32", path);
    if (info->device == COBATCH_CUDA) mirror_.emplace();
    description_.name = path;
    description_.versions = info->name == nullptr ? "" : info->name;
    description_.device = mirror_ ? mirror_->device_name() : cpu_name();
    description_.takes_threads = !mirror_;
    description_.scratch_bytes = info->scratch_bytes;
  }

  Description describe() const override { return description_; }

  double run(const Call& call) override {
    std::vector<void*> arrays(call.tensors.size());
    for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = call.tensors[i].at(0);
    if (mirror_) arrays = mirror_->upload(call);
    int status = COBATCH_OK;
    const double seconds = seconds_of([&] {
      status = dispatch(call, arrays);
      if (mirror_) mirror_->wait();
    });
    if (status == COBATCH_UNSUPPORTED) throw Declined();
    if (status != COBATCH_OK) throw Failed(fmt::format("{} returned {}", symbol_of(call.op), status));
    if (mirror_) mirror_->download(call);
    return seconds;
  }

 private:
  int dispatch(const Call& call, const std::vector<void*>& a) const {
    const cobatch_context context{flag_of(call.dtype), static_cast<int32_t>(call.threads), call.weights_id,
                                  call.tensors.back().role == Role::kScratch ? a.back() : nullptr};
    const auto send = [&]<class Arguments>(const Arguments& arguments) {
      return library_.require<int(const Arguments*)>(symbol_of(call.op))(&arguments);
    };
    const auto dim = [&](size_t tensor, size_t axis) {
      return static_cast<int64_t>(call.tensors[tensor].dims[axis]);
    };
    const auto ints = [&](size_t tensor) { return static_cast<int32_t*>(a[tensor]); };
    const auto floats = [&](size_t tensor) { return static_cast<float*>(a[tensor]); };
    const int64_t rows = dim(0, 0);
    const int64_t width = dim(0, 1);
    switch (call.op) {
      case Op::kMatmul:
        return send(cobatch_matmul_call{context, rows, width, dim(1, 0), a[0], a[1], a[2]});
      case Op::kGroupedMatmul:
        return send(cobatch_grouped_matmul_call{context, rows, width, dim(1, 1), dim(1, 0), a[0], a[1],
                                                ints(2), a[3]});
      case Op::kMoe:
        return send(cobatch_moe_call{context, rows, width, dim(2, 2), dim(1, 0), dim(3, 1), a[0], a[1], a[2],
                                     ints(3), floats(4), a[5]});
      case Op::kRmsNorm:
        return send(cobatch_rms_norm_call{context, rows, width, call.scalar, a[0], a[1], a[2]});
      case Op::kAddRmsNorm:
        return send(
            cobatch_add_rms_norm_call{context, rows, width, call.scalar, a[0], a[1], a[2], a[3], a[4]});
      case Op::kSoftmax:
        return send(cobatch_softmax_call{context, rows, width, a[0], a[1]});
      case Op::kAttention:
        return send(cobatch_attention_call{context, rows, dim(1, 0), dim(3, 0) - 1, dim(0, 1), dim(1, 1),
                                           dim(0, 2), call.scalar, a[0], a[1], a[2], ints(3), ints(4), a[5]});
      case Op::kTopK:
        return send(cobatch_top_k_call{context, rows, width, dim(1, 1), a[0], ints(1), floats(2)});
      case Op::kCombine:
        return send(cobatch_combine_call{context, rows, dim(0, 1), dim(0, 2), a[0], floats(1), a[2]});
      default:
        return COBATCH_UNSUPPORTED;
    }
  }

  Library library_;
  Description description_;
  std::optional<CudaMirror> mirror_;
};

}  // namespace

std::unique_ptr<Kernel> open_plugin(const std::string& path) { return std::make_unique<Plugin>(path); }

}  // namespace cobatch::kernel
