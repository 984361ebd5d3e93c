#pragma once

#include <filesystem>
#include <map>

#include "engine/model/source.h"
#include "harness/scenario/value.h"
#include "harness/text/tokenizer.h"

namespace cobatch {

// Opens [model] tables. Engines that name the same model share it, so that it is loaded once.
class ModelOpener {
 public:
  explicit ModelOpener(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::shared_ptr<const ModelSource> open(const Value& table);
  std::shared_ptr<const Tokenizer> tokenizer(const ModelSource& model);

 private:
  std::filesystem::path folder_;
  std::map<std::tuple<std::string, std::string, uint64_t, ModelChanges>, std::shared_ptr<const ModelSource>>
      opened_;
  std::map<std::filesystem::path, std::shared_ptr<const Tokenizer>> tokenizers_;
};

}  // namespace cobatch
