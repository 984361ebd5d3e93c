// The shim must expose the faults that it is trusted to find.
#include "engine/kernels/cuda/device/simt.h"
#include "tests/cuda/shim/blocks.h"
#include "tests/cuda/shim/host_device.h"
#include "tests/cuda/shim/sanitizer.h"
#include "tests/support/catch.h"

namespace cobatch::cuda {
namespace {

TEST_CASE("the shim refuses kernels that would hang or trap", "[shim]") {
  const auto launch = [](FunctionRef<void(std::byte*)> kernel) { shim::run_grid({1, 64, 32}, kernel); };
  CHECK_THROWS_WITH(launch([](std::byte*) {
                      if (warp_index() == 0) sync_block();
                    }),
                    ContainsSubstring("some warps miss a barrier"));
  CHECK_THROWS_WITH(launch([](std::byte*) {
                      if (lane_index() < 5) shuffle(1U, 0);
                    }),
                    ContainsSubstring("some lanes"));
  CHECK_THROWS_WITH(launch([](std::byte* shared) { load<Wide<float>>(shared + 4); }),
                    ContainsSubstring("misaligned"));
}

TEST_CASE("under the shim, a missing barrier or wait changes the result", "[shim]") {
  const bool awaits = GENERATE(false, true);
  const bool syncs = GENERATE(false, true);
  const Wide<uint32_t> source{{7, 7, 7, 7}};
  size_t right = 0;
  shim::run_grid({1, 64, 64 * sizeof source}, [&](std::byte* shared) {
    start_copy(shared + thread_index() * sizeof source, &source);
    commit_copies();
    commit_copies();
    if (awaits) await_older_copies();
    if (syncs) sync_block();
    right += load<uint32_t>(shared + (63 - thread_index()) * sizeof source) == 7 ? 1 : 0;
  });
  CHECK((right == 64) == (awaits && syncs));
}

#ifdef COBATCH_ASAN
TEST_CASE("the shim refuses host memory in a kernel", "[shim]") {
  std::vector<float> values(4);
  const Rows y{values.data(), 1, values.size()};
  shim::host_device().launch(grid_over(y), Scale{Scaling::kDivide, 2.0F, y});
  CHECK_THROWS_WITH(shim::host_device().wait(), ContainsSubstring("handed host memory"));
}
#endif

}  // namespace
}  // namespace cobatch::cuda
