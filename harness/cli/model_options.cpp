#include "harness/cli/model_options.h"

namespace cobatch {

ModelChanges ModelArguments::changes() const {
  ModelChanges all{.layers = layers, .full_size = full_size};
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos)
      throw InputError("--set takes KEY=VALUE, such as num_experts=64; not '{}'", setting);
    if (!all.settings.emplace(setting.substr(0, equals), setting.substr(equals + 1)).second)
      throw InputError("--set gives '{}' twice", setting.substr(0, equals));
  }
  if (upcycled_top_k && !upcycled_experts) throw InputError("--upcycle-top-k needs --upcycle");
  if (upcycled_experts)
    all.upcycling = {*upcycled_experts, upcycled_top_k.value_or(std::min<size_t>(2, *upcycled_experts))};
  return all;
}

void add_model_options(Command& command, ModelArguments& arguments) {
  command
      .text("--model", "MODEL", arguments.name,
            "A preset, a checkpoint folder, a config.json, or a cached org/name")
      .required();
  command.repeatable("--set", "KEY=JSON", arguments.settings, "Override a key of the model's config.json");
  command.count("--layers", arguments.layers, SIZE_MAX, "Take only the first N layers");
  command.count("--upcycle", arguments.upcycled_experts, SIZE_MAX,
                "Share a dense model's blocks among N experts");
  command.count("--upcycle-top-k", arguments.upcycled_top_k, SIZE_MAX,
                "Of those, for each token (default 2)");
  command.flag("--full-size", arguments.full_size, "Give a preset the widths of its published model");
}

void add_rank_options(Command& command, RankChoice& choice) {
  command.count("--ranks", choice.ranks, kMaxRanks,
                "Spread the experts over N ranks (default: those of mpirun)");
  command.choice("--placement", choice.placement, "Which rank has which expert");
  command.number<size_t>("--copies", choice.copies, 0, kMaxRanks,
                         "Redundant copies of each layer's busiest experts");
}

}  // namespace cobatch
