#pragma once

#include <memory>

#include "engine/kernels/ops.h"

namespace cobatch {

// Hands every call to other kernels. Derive from it to replace some ops and keep the rest.
class ForwardingOps : public Ops {
 public:
  explicit ForwardingOps(std::unique_ptr<Ops> inner) : inner_(std::move(inner)) {}

  DeviceLink* link() override { return inner_->link(); }
  Buffer allocate(size_t bytes) override { return inner_->allocate(bytes); }
  std::unique_ptr<Matrix> pack(const MatrixSource& source) override { return inner_->pack(source); }
  void embed(const Matrix& table, std::span<const Token> tokens, float scale, Rows y) override {
    inner_->embed(table, tokens, scale, y);
  }
  void matmul(ConstRows x, const Matrix& weights, std::span<const float> bias, Rows y) override {
    inner_->matmul(x, weights, bias, y);
  }
  void expert_matmul(ConstRows x, ExpertInput input, const Dispatch& dispatch, const Matrix& weights,
                     std::span<const float> bias, Rows y) override {
    inner_->expert_matmul(x, input, dispatch, weights, bias, y);
  }
  void rms_norm(ConstRows x, std::span<const float> weight, float epsilon, Rows y) override {
    inner_->rms_norm(x, weight, epsilon, y);
  }
  void rope(Rows x, ConstRows angles) override { inner_->rope(x, angles); }
  void store_kv(ConstRows keys, ConstRows values, std::span<const Segment> segments,
                const KvPages& cache) override {
    inner_->store_kv(keys, values, segments, cache);
  }
  void load_kv(const KvPages& cache, const Segment& segment, size_t position, std::span<Bf16> out) override {
    inner_->load_kv(cache, segment, position, out);
  }
  void attention(ConstRows queries, std::span<const Segment> segments, const KvPages& cache,
                 const AttentionRule& rule, Rows y) override {
    inner_->attention(queries, segments, cache, rule, y);
  }
  void activate(Activation activation, ConstRows x, Rows y) override { inner_->activate(activation, x, y); }
  void combine(ConstRows slots, const Dispatch& dispatch, ConstRows shared, ConstRows shared_gate,
               Rows y) override {
    inner_->combine(slots, dispatch, shared, shared_gate, y);
  }
  void add(ConstRows x, float scale, Rows y) override { inner_->add(x, scale, y); }
  void scale(Scaling scaling, Rows x, float by) override { inner_->scale(scaling, x, by); }
  size_t threads_used() const override { return inner_->threads_used(); }
  size_t host_threads() const override { return inner_->host_threads(); }
  bool has_split() const override { return inner_->has_split(); }

 private:
  std::unique_ptr<Ops> inner_;
};

}  // namespace cobatch
