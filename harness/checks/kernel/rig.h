#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/checks/kernel/job.h"
#include "harness/record/hash.h"

namespace cobatch::kernel {

// What a call gave one of its watched rows. Equal keys must have equal hashes, in any two calls.
struct RowHash {
  uint64_t key = 0;
  size_t row = 0;
  uint64_t hash = 0;
};
using Outcome = std::vector<RowHash>;  // by key

struct Mismatch {
  size_t compared = 0;
  size_t differing = 0;
  size_t rows[2] = {};  // of the first one, in each call
};
Mismatch mismatch(const Outcome& one, const Outcome& other);

// Such as "13 rows on 2 threads".
std::string call_text(Op op, const Batch& batch);

// Hears of each call as it starts, and gets null when it returns.
using Watcher = std::function<void(const Batch*)>;

// Puts a problem's batches to a kernel.
class Rig {
 public:
  Rig(Kernel& kernel, const Job& job, Watcher watcher);

  Outcome run(const Batch& batch);

  // The two halves of run, for those who change the inputs in between.
  void prepare(const Batch& batch);
  void launch();

  const Problem& problem() const { return *problem_; }
  Stage& stage() { return stage_; }
  const Call& call() const { return stage_.call(); }
  const Batch& batch() const { return batch_; }
  size_t rows() const { return rows_; }
  size_t calls() const { return calls_; }
  double seconds() const { return seconds_; }

  // One row of everything that the last call wrote, side by side.
  std::vector<float> output(size_t row) const;

  // The first write to where the kernel had no business.
  std::optional<Finding> stray_write();

 private:
  void lay_out(const Batch& batch, Content everyone);
  Hash hash_of(Role role) const;
  void note_stray_write(const std::string& where);

  Kernel& kernel_;
  Watcher watcher_;
  size_t max_rows_;
  std::unique_ptr<Problem> problem_;
  Stage stage_;
  Hash weights_hash_;
  Batch batch_;
  std::vector<Member> members_;
  size_t rows_ = 0;
  size_t calls_ = 0;
  double seconds_ = 0;
  std::optional<Finding> stray_write_;
};

}  // namespace cobatch::kernel
