#pragma once

#include <memory>

#include "engine/ranks/traffic.h"
#include "engine/ranks/transport.h"

namespace cobatch {

// Expert parallelism: sends each token to the ranks of its experts, and takes their rows back.
class Dispatcher final : public ExpertService {
 public:
  // With `sums`, each rank adds up its own experts of a token, and those sums are added in the order of the
  // ranks. Otherwise every expert's row comes back, and the layout changes no bit.
  Dispatcher(const ModelConfig& config, const Gate& gate, const RankLayout& layout, bool sums,
             std::unique_ptr<Transport> transport);

  RankHomes homes() const override { return {layout_.ranks, homes_.homes()}; }
  Answer run(Ops& ops, size_t step, size_t layer, const ExpertCall& call,
             const std::vector<bool>& watched) override;

  const Traffic& traffic() const { return traffic_; }

 private:
  struct LayerState {
    Holders holders;
    std::vector<uint64_t> load;  // of each expert, since the copies were chosen
    size_t chosen_at = 0;
  };

  // One rank's order, and where its parts belong here.
  struct Parcel {
    RankOrder order;
    std::vector<uint32_t> slots{};   // of each of its slots
    std::vector<uint32_t> inputs{};  // of each of its input rows
    std::vector<uint32_t> tokens{};  // of each of its sums
  };

  const Holders& rebalance(size_t step, size_t layer, const Dispatch& dispatch);
  std::vector<Parcel> deal(const Holders& holders, const ExpertCall& call, const std::vector<bool>& watched);
  void take_in(const Parcel& parcel, const RankReply& reply, const SlotRows& rows) const;
  ConstRows list_sums(std::span<const Parcel> parcels, std::span<const RankReply> replies, size_t tokens);

  const ModelConfig& config_;
  Gate gate_;
  RankLayout layout_;
  bool sums_;
  std::unique_ptr<Transport> transport_;
  Holders homes_;
  std::vector<LayerState> layers_;
  Traffic traffic_;
  Buffer up_;
  Buffer activated_;
  Buffer down_;
  std::vector<float> sum_rows_;
  Dispatch sum_table_;
};

}  // namespace cobatch
