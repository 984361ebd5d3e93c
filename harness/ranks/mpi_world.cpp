#include "harness/ranks/mpi_world.h"

#ifndef COBATCH_WITH_MPI

std::unique_ptr<cobatch::World> cobatch::open_mpi_world() { return nullptr; }

#else

#include <mpi.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <thread>

#include "engine/base/text.h"
#include "harness/cli/common.h"

namespace cobatch {
namespace {

using Seconds = std::chrono::duration<double>;

Seconds read_patience() {
  const std::string text(environment("COBATCH_RANK_TIMEOUT"));
  const double seconds = text.empty() ? 600 : std::strtod(text.c_str(), nullptr);
  if (!(seconds > 0))
    throw InputError("COBATCH_RANK_TIMEOUT must be a number of seconds above 0, not '{}'", text);
  return Seconds(seconds);
}

// MPI's own errors end the job, as they do by default.
class MpiWorld final : public World {
 public:
  MpiWorld() {
    setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);  // see complete()
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm here = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &here);
    MPI_Comm_size(here, &size_here_);
    MPI_Comm_free(&here);
    const auto cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
    if (size_here_ > cores) spin_ = {};
    if (environment("OMP_NUM_THREADS").empty())
      omp_set_num_threads(std::clamp(cores / size_here_, 1, omp_get_max_threads()));
    try {
      if (level < MPI_THREAD_SERIALIZED) throw RunError("this MPI cannot be called from several threads");
      if (rank_ == 0) patience_ = read_patience();
    } catch (const std::exception& error) {
      fail(error);
    }
  }
  MpiWorld(const MpiWorld&) = delete;
  MpiWorld& operator=(const MpiWorld&) = delete;
  ~MpiWorld() override { MPI_Finalize(); }

  size_t rank() const override { return rank_; }
  size_t size() const override { return size_; }
  size_t size_here() const override { return size_here_; }

  // A process that left halfway would leave the others waiting, so any error here ends them all.
  std::vector<RankMessage> all_to_all(const std::vector<RankMessage>& outgoing) override {
    try {
      return exchange(outgoing);
    } catch (const std::exception& error) {
      fail(error);
    }
  }

  [[noreturn]] void abort(int status) override {
    MPI_Abort(MPI_COMM_WORLD, status);
    std::_Exit(status);
  }

 private:
  // MPI counts in an int, so messages travel in units of many bytes.
  static constexpr size_t kUnit = 64;

  struct Layout {
    std::vector<int> counts;
    std::vector<int> starts;
    size_t units = 0;

    explicit Layout(std::span<const uint64_t> sizes) {
      for (const uint64_t bytes : sizes) {
        starts.push_back(static_cast<int>(units));
        counts.push_back(static_cast<int>(ceil_div(bytes, kUnit)));
        units += ceil_div(bytes, kUnit);
      }
      if (units > INT_MAX)
        throw RunError("one step would move more than 137 GB between ranks; lower step_tokens");
    }
  };

  [[noreturn]] void fail(const std::exception& error) {
    MpiWorld::abort(static_cast<int>(report_error(error)));
  }

  std::vector<RankMessage> exchange(const std::vector<RankMessage>& outgoing) const {
    std::vector<uint64_t> sent_sizes(size_);
    std::vector<uint64_t> sizes(size_);
    std::ranges::transform(outgoing, sent_sizes.begin(), &RankMessage::size);
    complete([&](MPI_Request* request) {
      MPI_Ialltoall(sent_sizes.data(), 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, MPI_COMM_WORLD,
                    request);
    });

    const Layout out(sent_sizes);
    const Layout in(sizes);
    RankMessage sent((out.units + 1) * kUnit);
    RankMessage received((in.units + 1) * kUnit);
    for (int rank = 0; rank < size_; ++rank)
      std::ranges::copy(outgoing[rank], &sent[out.starts[rank] * kUnit]);
    MPI_Datatype unit = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(kUnit, MPI_BYTE, &unit);
    MPI_Type_commit(&unit);
    complete([&](MPI_Request* request) {
      MPI_Ialltoallv(sent.data(), out.counts.data(), out.starts.data(), unit, received.data(),
                     in.counts.data(), in.starts.data(), unit, MPI_COMM_WORLD, request);
    });
    MPI_Type_free(&unit);
    std::vector<RankMessage> incoming;
    for (int rank = 0; rank < size_; ++rank) {
      const std::byte* first = &received[in.starts[rank] * kUnit];
      incoming.emplace_back(first, first + sizes[rank]);
    }
    return incoming;
  }

  // A blocking call would spin on a core that rank 0 may need. The pause grows with the wait, so it adds a
  // few percent. Yielding instead would lose a whole time slice to any busy process, in every exchange.
  void complete(FunctionRef<void(MPI_Request*)> start) const {
    MPI_Request request = MPI_REQUEST_NULL;
    start(&request);
    const auto began = std::chrono::steady_clock::now();
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
      const Seconds waited = std::chrono::steady_clock::now() - began;
      if (waited > patience_)
        throw RunError("a rank has not answered for {} s; COBATCH_RANK_TIMEOUT sets this limit",
                       patience_.count());
      if (waited > spin_) std::this_thread::sleep_for(std::clamp(waited / 64, Seconds(1e-5), Seconds(1e-3)));
    }
  }

  int rank_ = 0;
  int size_ = 1;
  int size_here_ = 1;
  Seconds spin_{2e-4};                 // before the first pause, if each process has a core
  Seconds patience_ = Seconds::max();  // the others wait for as long as rank 0 has other work
};

}  // namespace

std::unique_ptr<World> open_mpi_world() { return std::make_unique<MpiWorld>(); }

}  // namespace cobatch

#endif
