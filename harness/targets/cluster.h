// The processes of an MPI job. Rank 0 runs the program, and the others only hold experts and fill its orders.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "engine/kernels/cpu/isa.h"
#include "engine/model/source.h"
#include "engine/ranks/layout.h"
#include "engine/ranks/transport.h"

namespace cobatch {

// All that is asked of MPI.
class World {
 public:
  virtual ~World() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;
  virtual size_t size_here() const = 0;  // the processes on this machine

  // Every process calls it, with a message for each. It returns the message from each.
  virtual std::vector<RankMessage> all_to_all(const std::vector<RankMessage>& outgoing) = 0;

  // Ends every process at once.
  [[noreturn]] virtual void abort(int status) = 0;
};

// The kernels that the other processes use. What is absent is each one's own best.
struct RemoteKernels {
  KernelMode mode = KernelMode::kInvariant;
  std::optional<Isa> isa{};
  std::optional<size_t> threads{};
  size_t tensor_ranks = 1;

  bool operator==(const RemoteKernels&) const = default;
};

class ExpertHost;

// Rank 0's side. Rank r of a layout lives in process r mod size(). Thread-safe.
class Cluster {
 public:
  struct Loaded {
    uint64_t fingerprint = 0;   // the experts' share of ModelFingerprint
    std::vector<double> bytes;  // of the experts in each process
  };

  // While it lives, it is current(). At its end the other processes leave serve_rank.
  explicit Cluster(World& world);
  ~Cluster();

  // Null without a launcher.
  static Cluster* current();

  World& world() const { return world_; }
  size_t size() const { return world_.size(); }

  // Has every process load its share. From then on `source` is the model that transports serve.
  Loaded load(const ModelSource& source);
  const Loaded& loaded() const { return loaded_; }

  std::unique_ptr<Transport> transport(const RemoteKernels& kernels);

 private:
  class ClusterTransport;
  std::vector<RankMessage> round_trip(const std::vector<RankMessage>& jobs, Ops* ops);

  World& world_;
  std::unique_ptr<ExpertHost> host_;
  std::mutex mutex_;
  Loaded loaded_;
};

// What every other process does, until the Cluster ends.
void serve_rank(World& world);

}  // namespace cobatch
