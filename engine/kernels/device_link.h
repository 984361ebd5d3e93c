#pragma once

#include <span>
#include <string_view>

#include "engine/base/rows.h"
#include "engine/kernels/kv_pages.h"
#include "engine/routing/dispatch.h"

namespace cobatch {

class Ops;

// The way to and from kernels whose memory the host cannot touch. Their ops only join a queue, and so does
// everything here but wait and recycle. What is fetched can be read after wait(), and until recycle().
class DeviceLink {
 public:
  virtual ~DeviceLink() = default;

  // For the experts that stay on the CPU.
  virtual Ops& host() = 0;

  // As check_fits_in_memory.
  virtual void check_fits(std::string_view what, double bytes) = 0;

  // `from` may change as soon as this returns.
  virtual void upload(std::span<const std::byte> from, void* to) = 0;

  virtual ConstRows fetch(ConstRows rows) = 0;

  // The slot's row of each of some consecutive uses.
  virtual ConstRows fetch_uses(ConstRows slots, const Dispatch& dispatch, size_t first_use, size_t uses) = 0;

  // What Ops::load_kv gives, for each position up to the segment's last.
  virtual RowsOf<const Bf16> fetch_kv(const KvPages& cache, const Segment& segment) = 0;

  struct Routed {  // fetched, [tokens][top_k]
    RowsOf<const Bid> bids;
    RowsOf<const Dispatch::Use> uses;
  };

  // Routes as a plain Router does (Router::is_plain). `dispatch` stays on the device until the next call.
  virtual bool can_route(size_t experts) const = 0;
  virtual Routed route(const Gate& gate, ConstRows logits, std::span<const float> bias,
                       std::span<const float> expert_scales, Dispatch& dispatch) = 0;

  virtual void wait() = 0;

  // Reuses the host memory of all copies so far, which staged_bytes counts.
  virtual void recycle() = 0;
  virtual size_t staged_bytes() const = 0;
};

}  // namespace cobatch
