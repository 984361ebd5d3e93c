#pragma once

#include <cstdint>
#include <span>

#include "engine/numerics/rounding.h"

namespace cobatch {

// The consecutive rows of a step that belong to one request.
struct Segment {
  size_t request = 0;
  size_t first_row = 0;
  size_t rows = 0;
  size_t cached = 0;                // keys that earlier steps stored; the first row's key comes next
  std::span<const uint32_t> pages;  // the request's page table
};

struct KvShape {
  size_t heads = 0;
  size_t head_dim = 0;  // even
  size_t page_size = 16;

  size_t latent = 0;  // if not 0, a value is the first so many elements of its key, and is not stored again

  constexpr size_t width() const { return heads * head_dim; }
  constexpr size_t value_dim() const { return latent > 0 ? latent : head_dim; }
  constexpr size_t head_values() const { return latent > 0 ? head_dim : 2 * head_dim; }  // for one position
  constexpr size_t entry_values() const { return heads * head_values(); }
  constexpr size_t page_values() const { return entry_values() * page_size; }
};

// One layer's cache, as product operands. For each page and head it holds
//   keys   [head_dim / 2][page_size][2], so that attention's vector lanes can run across positions
//   values [page_size][head_dim], unless they are latent
struct KvPages {
  KvShape shape;
  Bf16* data = nullptr;

  // Element d of this key is at key_index(d).
  constexpr Bf16* key(const Segment& segment, size_t head, size_t position) const {
    return head_start(segment, head, position) + 2 * (position % shape.page_size);
  }
  constexpr size_t key_index(size_t dim) const { return dim / 2 * 2 * shape.page_size + dim % 2; }

  // Element d of this value is at value_index(d).
  constexpr Bf16* value(const Segment& segment, size_t head, size_t position) const {
    if (shape.latent > 0) return key(segment, head, position);
    return head_start(segment, head, position) +
           (shape.page_size + position % shape.page_size) * shape.head_dim;
  }
  constexpr size_t value_index(size_t dim) const { return shape.latent > 0 ? key_index(dim) : dim; }

 private:
  constexpr Bf16* head_start(const Segment& segment, size_t head, size_t position) const {
    const size_t page = segment.pages[position / shape.page_size];
    return data + page * shape.page_values() + head * shape.head_values() * shape.page_size;
  }
};

}  // namespace cobatch
