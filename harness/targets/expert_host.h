#pragma once

#include "engine/ranks/expert_store.h"
#include "harness/targets/cluster.h"

namespace cobatch {

// What rank 0 sends to a process: a head, and then parts. An empty message ends the process.
struct RankJob {
  enum class Kind : uint8_t { kLoad, kOrders };

  Kind kind = Kind::kOrders;
  size_t layer = 0;
  RemoteKernels kernels{};

  // kLoad has the model as its one part, and is answered by a Share. kOrders has an RankOrder for each rank
  // of the process, and is answered by a RankReply for each.
  RankMessage pack(std::span<const RankMessage> parts) const;
  static RankMessage describe(const ModelSource& source);
};

struct Share {
  uint64_t fingerprint = 0;
  double bytes = 0;
};

// One process's experts.
class ExpertHost {
 public:
  explicit ExpertHost(const World& world) : world_(world) {}

  // Never throws: an error travels back as the answer. Without `ops` it makes those that the job asks for.
  RankMessage answer(const RankMessage& job, Ops* ops);

  // Throws the error that an answer carries, if it does.
  static std::vector<RankMessage> parts_of(const RankMessage& answer, size_t rank);

 private:
  RankMessage load(const RankMessage& model, Ops& ops);
  std::vector<RankMessage> fill(size_t layer, std::span<const RankMessage> orders, Ops& ops);
  Ops& ops_for(const RemoteKernels& kernels);

  const World& world_;
  std::optional<ExpertStore> store_;
  OrderFiller filler_;
  RemoteKernels kernels_;
  std::unique_ptr<Ops> ops_;
};

}  // namespace cobatch
