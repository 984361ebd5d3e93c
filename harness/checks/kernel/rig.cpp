#include "harness/checks/kernel/rig.h"

#include <algorithm>

#include "engine/base/text.h"

namespace cobatch::kernel {
namespace {

constexpr size_t kExtraRowsBefore = 32;

Call with_scratch(Call call, size_t bytes) {
  if (bytes > 0) call.tensors.push_back({"scratch", Role::kScratch, Dtype::kBytes, {bytes}});
  return call;
}

std::vector<Member> members_of(const Batch& batch) {
  std::vector<Member> members(batch.rows);
  for (size_t i = 0; i < batch.rows; ++i) {
    Member& member = members[i];
    member.id = batch.first + i;
    if (member.id % 2 == 1) member.content = batch.neighbours;
    if (member.content == Content::kCopies) --member.id;
    if (batch.crowd > 0) member.route = i < batch.crowd ? Member::Route::kCrowded : Member::Route::kAway;
  }
  members.front().keys = batch.keys;
  members.front().queries = batch.queries;
  if (batch.prefill > 0) members.back().keys = members.back().queries = batch.prefill;
  std::ranges::rotate(members, members.end() - static_cast<ptrdiff_t>(batch.shift % batch.rows));
  return members;
}

}  // namespace

Mismatch mismatch(const Outcome& one, const Outcome& other) {
  Mismatch found;
  for (const RowHash& row : other) {
    const auto twin = std::ranges::lower_bound(one, row.key, {}, &RowHash::key);
    if (twin == one.end() || twin->key != row.key) continue;
    ++found.compared;
    if (twin->hash == row.hash || found.differing++ > 0) continue;
    found.rows[0] = twin->row;
    found.rows[1] = row.row;
  }
  return found;
}

std::string call_text(Op op, const Batch& batch) {
  std::string text = counted(batch.rows, op == Op::kAttention ? "sequence" : "row");
  if (batch.keys > 0) text = fmt::format("the last {} of {}", batch.queries, counted(batch.keys, "position"));
  if (batch.keys == batch.queries) text = fmt::format("a prefill of {}", batch.keys);
  if (batch.prefill > 0) text = fmt::format("a decode beside a prefill of {}", batch.prefill);
  if (batch.crowd > 0) text += fmt::format(" with {} on the same experts", batch.crowd);
  if (batch.shift > 0) text += fmt::format(", rotated by {}", batch.shift);
  if (batch.neighbours != Content::kOrdinary)
    text += fmt::format(", every other one {}", name_of(batch.neighbours));
  if (batch.before != Content::kOrdinary)
    text += fmt::format(", after a larger call of {}", name_of(batch.before));
  if (batch.dirt != 0) text += fmt::format(", in memory full of {:#x}", batch.dirt);
  if (batch.offset > 0) text += fmt::format(", {} off alignment", counted(batch.offset, "element"));
  if (batch.threads > 1) text += fmt::format(", on {} threads", batch.threads);
  return text;
}

Rig::Rig(Kernel& kernel, const Job& job, Watcher watcher)
    : kernel_(kernel),
      watcher_(std::move(watcher)),
      max_rows_(job.settings.max_rows.value_or(kMaxRows)),
      problem_(make_problem(job)),
      stage_(with_scratch(problem_->blank_call(), kernel.describe().scratch_bytes)) {
  problem_->fill_weights(call().tensors);
  stage_.weights_changed();
  weights_hash_ = hash_of(Role::kWeights);
}

void Rig::prepare(const Batch& batch) {
  batch_ = batch;
  if (batch.before != Content::kOrdinary) {
    lay_out({.rows = std::min(batch.rows + kExtraRowsBefore, max_rows_), .threads = batch.threads},
            batch.before);
    launch();
  }
  lay_out(batch, Content::kOrdinary);
}

void Rig::lay_out(const Batch& batch, Content everyone) {
  members_ = members_of(batch);
  rows_ = 0;
  for (Member& member : members_) {
    if (everyone != Content::kOrdinary) member.content = everyone;
    rows_ += member.queries;
  }
  stage_.begin(batch);
  problem_->lay_out(members_, stage_);
  for (size_t i = 0; i < call().tensors.size(); ++i) {
    const Tensor& tensor = call().tensors[i];
    if (tensor.role >= Role::kOutput) stage_.place(i, tensor.role == Role::kOutput ? rows_ : tensor.dims[0]);
  }
}

void Rig::launch() {
  const bool watch_inputs = batch_.dirt != 0;  // in every call, this would double the cost of a cheap op
  const Hash inputs = watch_inputs ? hash_of(Role::kInput) : Hash{};
  ++calls_;
  if (watcher_) watcher_(&batch_);
  seconds_ = kernel_.run(call());
  if (watcher_) watcher_(nullptr);
  if (const auto overrun = stage_.overrun()) note_stray_write(*overrun);
  if (watch_inputs && hash_of(Role::kInput) != inputs) note_stray_write("to its inputs");
}

Outcome Rig::run(const Batch& batch) {
  prepare(batch);
  launch();
  Outcome outcome;
  size_t row = 0;
  for (const Member& member : members_) {
    const bool watched = member.content == Content::kOrdinary && member.route != Member::Route::kAway;
    for (size_t i = 0; watched && i < member.queries; ++i)
      outcome.push_back(
          {(member.id << 32) + (member.keys == 0 ? 0 : member.keys - member.queries + i), row + i});
    row += member.queries;
  }
  for (const Tensor& tensor : call().tensors) {
    if (!tensor.is_written()) continue;
    const size_t width = tensor.row_size();
    for (RowHash& entry : outcome)
      entry.hash =
          31 * entry.hash + hash_bytes({tensor.at(entry.row * width), width * size_of(tensor.dtype)}).low;
  }
  std::ranges::sort(outcome, {}, &RowHash::key);
  return outcome;
}

std::vector<float> Rig::output(size_t row) const {
  std::vector<float> values;
  for (const Tensor& tensor : call().tensors) {
    if (!tensor.is_written()) continue;
    const std::vector<float> part = tensor.row(row);
    values.insert(values.end(), part.begin(), part.end());
  }
  return values;
}

Hash Rig::hash_of(Role role) const {
  Hasher hasher;
  for (const Tensor& tensor : call().tensors) {
    if (tensor.role == role) hasher.add({tensor.at(0), tensor.bytes()});
  }
  return hasher.digest();
}

void Rig::note_stray_write(const std::string& where) {
  if (stray_write_) return;
  stray_write_ = {.check = Check::kBounds,
                  .threshold = batch_.rows,
                  .unit = "row",
                  .text = fmt::format("With {}, it wrote {}.", call_text(call().op, batch_), where),
                  .call = batch_};
}

std::optional<Finding> Rig::stray_write() {
  if (hash_of(Role::kWeights) != weights_hash_)
    note_stray_write("to its weights, then or in an earlier call");
  return stray_write_;
}

}  // namespace cobatch::kernel
