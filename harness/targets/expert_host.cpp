#include "harness/targets/expert_host.h"

#include <nlohmann/json.hpp>
#include <set>

#include "engine/model/footprint.h"
#include "engine/ranks/tensor_parallel.h"
#include "harness/targets/fingerprint.h"

namespace cobatch {
namespace {

enum class Outcome : uint8_t { kDone, kBadInput, kFailed };

template <class Head>
RankMessage pack_parts(const Head& head, std::span<const RankMessage> parts) {
  RankMessage message = pack_arrays(std::array{head});
  for (const RankMessage& part : parts) put_array<std::byte>(message, part);
  return message;
}

template <class Head>
std::pair<Head, std::vector<RankMessage>> unpack_parts(std::span<const std::byte> message) {
  std::vector<Head> head;
  std::vector<RankMessage> parts;
  take_array(message, head);
  while (!message.empty()) take_array(message, parts.emplace_back());
  return {head.at(0), std::move(parts)};
}

std::string text_in(const RankMessage& message) {
  std::string text;
  unpack_arrays(message, text);
  return text;
}

ModelSource reopen(const RankMessage& description) {
  std::string name;
  std::string json;
  unpack_arrays(description, name, json);
  const auto model = nlohmann::json::parse(json);
  ModelChanges changes{model["settings"], model["layers"].get<size_t>(), std::nullopt, model["full_size"]};
  if (model["upcycled"] != 0) changes.upcycling = {model["upcycled"], model["top_k"]};
  return model["preset"] == true ? open_preset(name, model["seed"], changes)
                                 : open_path(name, model["seed"], changes);
}

}  // namespace

RankMessage RankJob::pack(std::span<const RankMessage> parts) const { return pack_parts(*this, parts); }

RankMessage RankJob::describe(const ModelSource& source) {
  const bool preset = source.kind == ModelSource::Kind::kPreset;
  const nlohmann::json model{{"preset", preset},
                             {"seed", source.seed},
                             {"settings", source.changes.settings},
                             {"layers", source.config.layers.size()},
                             {"full_size", source.changes.full_size},
                             {"upcycled", source.config.upcycled ? source.config.experts : 0},
                             {"top_k", source.config.gate.top_k}};
  return pack_arrays(preset ? source.name : std::filesystem::absolute(source.path).string(), model.dump());
}

RankMessage ExpertHost::answer(const RankMessage& job, Ops* ops) {
  try {
    const auto [head, parts] = unpack_parts<RankJob>(job);
    Ops& own = ops != nullptr ? *ops : ops_for(head.kernels);
    return pack_parts(Outcome::kDone, head.kind == RankJob::Kind::kLoad
                                          ? std::vector(1, load(parts.at(0), own))
                                          : fill(head.layer, parts, own));
  } catch (const std::exception& error) {
    const bool bad_input = dynamic_cast<const InputError*>(&error) != nullptr;
    return pack_parts(bad_input ? Outcome::kBadInput : Outcome::kFailed,
                      std::array{pack_arrays(std::string(error.what()))});
  }
}

std::vector<RankMessage> ExpertHost::parts_of(const RankMessage& answer, size_t rank) {
  auto [outcome, parts] = unpack_parts<Outcome>(answer);
  if (outcome == Outcome::kBadInput) throw InputError("rank {}: {}", rank, text_in(parts.at(0)));
  if (outcome == Outcome::kFailed) throw RunError("rank {}: {}", rank, text_in(parts.at(0)));
  return std::move(parts);
}

RankMessage ExpertHost::load(const RankMessage& model, Ops& ops) {
  store_.reset();
  const ModelSource source = reopen(model);
  const ModelConfig& config = source.config;
  const std::vector<uint32_t> own = Holders({world_.size()}, config.experts).by_rank()[world_.rank()];
  const double share = config.upcycled ? 1 : 1.0 / static_cast<double>(world_.size());
  check_fits_in_memory(fmt::format("the experts of this machine's {} ranks", world_.size_here()),
                       measure(config, source.weights.get()).all_experts().bytes * share *
                           static_cast<double>(world_.size_here()));
  const auto fingerprint = std::make_shared<ModelFingerprint>(config, source.weights);
  store_.emplace(config, fingerprint);
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    if (config.layers[layer].has_experts) store_->hold(layer, own, ops);
  }
  const bool counts = !config.upcycled || world_.rank() == 0;  // or all hold the same
  return pack_arrays(std::array{Share{counts ? fingerprint->of_matrices() : 0, store_->bytes()}});
}

std::vector<RankMessage> ExpertHost::fill(size_t layer, std::span<const RankMessage> orders, Ops& ops) {
  if (orders.empty()) return {};
  std::vector<RankOrder> unpacked;
  std::set<uint32_t> held;
  for (const RankMessage& order : orders) {
    const std::vector<uint32_t>& own = unpacked.emplace_back(RankOrder::unpack(order)).held;
    held.insert(own.begin(), own.end());
  }
  const FeedForward& experts = store_.value().hold(layer, {held.begin(), held.end()}, ops);
  std::vector<RankMessage> replies;
  replies.reserve(unpacked.size());
  for (const RankOrder& order : unpacked)
    replies.push_back(filler_.fill(ops, store_.value().config(), experts, order).pack());
  return replies;
}

Ops& ExpertHost::ops_for(const RemoteKernels& kernels) {
  if (ops_ && kernels == kernels_) return *ops_;
  const Isa isa = kernels.isa.value_or(available_isas().back());
  require_isa(isa);
  ops_ = make_cpu_ops(isa, kernels.mode,
                      Team(kernels.threads.value_or(default_threads()), kernels.threads.has_value()));
  if (kernels.tensor_ranks > 1)
    ops_ = std::make_unique<TensorParallelOps>(std::move(ops_), kernels.tensor_ranks, kernels.mode);
  kernels_ = kernels;
  return *ops_;
}

}  // namespace cobatch
