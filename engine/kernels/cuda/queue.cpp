#include "engine/kernels/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "engine/base/error.h"

namespace cobatch::cuda {

Queue::~Queue() {
  try {
    device_.wait();
  } catch (const RunError& error) {
    std::fprintf(stderr, "cobatch: %s\n", error.what());
  }
}

void Queue::upload(std::span<const std::byte> from, void* to) {
  if (from.empty()) return;
  std::byte* staged = stage(from.size());
  std::memcpy(staged, from.data(), from.size());
  device_.copy({staged, 1, from.size()}, static_cast<std::byte*>(to));
}

const std::byte* Queue::fetch_bytes(RowsOf<const std::byte> rows) {
  if (rows.count * rows.width == 0) return nullptr;
  std::byte* staged = stage(rows.count * rows.width);
  device_.copy(rows, staged);
  return staged;
}

void Queue::wait() {
  device_.wait();
  copying_ = false;
}

void Queue::recycle() {
  if (copying_) wait();
  chunk_ = used_bytes_ = staged_bytes_ = 0;
}

std::byte* Queue::stage(size_t bytes) {
  constexpr size_t kFirstChunk = size_t{1} << 16;
  constexpr size_t kLargeChunk = size_t{1} << 26;
  bytes = round_up(bytes, 64);
  for (; chunk_ < chunks_.size() && used_bytes_ + bytes > chunks_[chunk_].bytes(); ++chunk_) used_bytes_ = 0;
  if (chunk_ == chunks_.size())
    chunks_.push_back(
        device_.allocate_pinned(std::max(bytes, std::clamp(staged_bytes_, kFirstChunk, kLargeChunk))));
  copying_ = true;
  staged_bytes_ += bytes;
  used_bytes_ += bytes;
  return chunks_[chunk_].as<std::byte>() + used_bytes_ - bytes;
}

const void* Mirror::update(Queue& queue, std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  if (bytes.size() != sent_.size() || std::memcmp(bytes.data(), sent_.data(), bytes.size()) != 0) {
    sent_.clear();
    queue.upload(bytes, queue.reserve<std::byte>(copy_, std::bit_ceil(bytes.size())));
    sent_.assign(bytes.begin(), bytes.end());
  }
  return copy_.as<void>();
}

}  // namespace cobatch::cuda
