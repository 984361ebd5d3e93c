// The messages of docs/protocol.md, for both of its sides.
#pragma once

#include <span>

#include "harness/record/fields.h"

namespace cobatch::protocol {

constexpr int kVersion = 1;
constexpr size_t kMaxLineBytes = size_t{1} << 30;

struct Hello {
  int protocol = 0;
  std::string model;
  size_t vocab = 0;
  std::optional<size_t> max_positions;
  std::vector<Point> points;
};

// The next tokens of one request. Whatever it held from `position` on is forgotten first.
struct Row {
  size_t request = 0;
  size_t position = 0;
  std::vector<Token> tokens;
  size_t logits = 0;  // how many of its last tokens need them
  bool watch = false;
};

void fields(Hello& value, auto&& visit) {
  visit("protocol", value.protocol);
  visit("model", value.model);
  visit("vocab", value.vocab);
  visit("max_positions", value.max_positions);
  visit("points", value.points);
}

void fields(Row& value, auto&& visit) {
  visit("request", value.request);
  visit("position", value.position);
  visit("tokens", value.tokens);
  visit("logits", value.logits);
  visit("watch", value.watch);
}

// As the hex digits of little-endian fp32.
std::string write_logits(std::span<const float> logits);

// From that form, or from a list of numbers. An InputError unless there are `vocab` of them.
std::vector<float> read_logits(const nlohmann::json& json, size_t vocab);

}  // namespace cobatch::protocol
