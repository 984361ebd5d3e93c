#include "harness/targets/cluster.h"

#include "harness/targets/expert_host.h"

namespace cobatch {
namespace {

Cluster* current_cluster = nullptr;

}  // namespace

class Cluster::ClusterTransport final : public Transport {
 public:
  ClusterTransport(Cluster& cluster, const RemoteKernels& kernels) : cluster_(cluster), kernels_(kernels) {}

  std::vector<RankMessage> exchange(Ops& ops, size_t layer, std::vector<RankMessage> orders) override {
    const size_t processes = cluster_.size();
    std::vector<std::vector<RankMessage>> parts(processes);
    for (size_t rank = 0; rank < orders.size(); ++rank)
      parts[rank % processes].push_back(std::move(orders[rank]));
    std::vector<RankMessage> jobs;
    jobs.reserve(processes);
    for (const std::vector<RankMessage>& own : parts)
      jobs.push_back(RankJob{RankJob::Kind::kOrders, layer, kernels_}.pack(own));
    const std::vector<RankMessage> answers = cluster_.round_trip(jobs, &ops);
    for (size_t process = 0; process < processes; ++process)
      parts[process] = ExpertHost::parts_of(answers[process], process);
    for (size_t rank = 0; rank < orders.size(); ++rank)
      orders[rank] = std::move(parts[rank % processes].at(rank / processes));
    return orders;
  }

 private:
  Cluster& cluster_;
  RemoteKernels kernels_;
};

Cluster::Cluster(World& world) : world_(world), host_(std::make_unique<ExpertHost>(world)) {
  current_cluster = this;
}

Cluster::~Cluster() {
  current_cluster = nullptr;
  world_.all_to_all(std::vector<RankMessage>(size()));
}

Cluster* Cluster::current() { return current_cluster; }

std::vector<RankMessage> Cluster::round_trip(const std::vector<RankMessage>& jobs, Ops* ops) {
  const std::scoped_lock lock(mutex_);
  std::vector<RankMessage> answers(size());
  answers[0] = host_->answer(world_.all_to_all(jobs)[0], ops);
  return world_.all_to_all(answers);
}

Cluster::Loaded Cluster::load(const ModelSource& source) {
  const std::vector<RankMessage> answers = round_trip(
      std::vector(size(), RankJob{RankJob::Kind::kLoad}.pack(std::array{RankJob::describe(source)})),
      nullptr);
  loaded_ = {};
  for (size_t process = 0; process < size(); ++process) {
    std::vector<Share> share;
    unpack_arrays(ExpertHost::parts_of(answers[process], process).at(0), share);
    loaded_.fingerprint += share.at(0).fingerprint;
    loaded_.bytes.push_back(share.at(0).bytes);
  }
  return loaded_;
}

std::unique_ptr<Transport> Cluster::transport(const RemoteKernels& kernels) {
  return std::make_unique<ClusterTransport>(*this, kernels);
}

void serve_rank(World& world) {
  ExpertHost host(world);
  for (;;) {
    std::vector<RankMessage> messages = world.all_to_all(std::vector<RankMessage>(world.size()));
    if (messages[0].empty()) return;
    messages[0] = host.answer(messages[0], nullptr);
    world.all_to_all(messages);
  }
}

}  // namespace cobatch
