#include "engine/model/stored_rows.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <thread>

#include "engine/base/error.h"

namespace cobatch {
namespace {

// A transposed row has one value in each stored row. A thread therefore reads a strip of many at once, and
// keeps it, as it will most likely ask for the neighbours next.
class Strips {
 public:
  explicit Strips(const StoredTensor& tensor)
      : tensor_(tensor), inputs_(tensor.shape[1]), outputs_(tensor.shape[2]) {}

  void read(size_t first_row, std::span<Bf16> rows) {
    Strip& strip = own_strip();
    for (size_t row = first_row; !rows.empty(); ++row, rows = rows.subspan(inputs_)) {
      const size_t column = row % outputs_ % kWidth;
      if (strip.first_row != row - column) load(row - column, strip);
      std::copy_n(&strip.rows[column * inputs_], inputs_, rows.begin());
    }
  }

 private:
  static constexpr size_t kWidth = 1024;
  static constexpr size_t kDepth = 32;  // inputs that fill a cache line of a row

  struct Strip {
    size_t first_row = SIZE_MAX;
    std::vector<Bf16> rows;
  };

  Strip& own_strip() {
    const std::scoped_lock lock(mutex_);
    return strips_[std::this_thread::get_id()];
  }

  void load(size_t first_row, Strip& strip) const {
    const size_t first_output = first_row % outputs_;
    const size_t width = std::min(kWidth, outputs_ - first_output);
    const size_t start = (first_row - first_output) * inputs_ + first_output;
    strip.rows.resize(width * inputs_);
    std::vector<Bf16> values(kDepth * (width + kDepth));
    const RowsOf<Bf16> stored{values.data(), kDepth, width, width + kDepth};
    for (size_t first = 0; first < inputs_; first += kDepth) {
      const size_t depth = std::min(kDepth, inputs_ - first);
      for (size_t i = 0; i < depth; ++i) tensor_.read_operands(start + (first + i) * outputs_, stored[i]);
      for (size_t output = 0; output < width; ++output) {
        for (size_t i = 0; i < depth; ++i) strip.rows[output * inputs_ + first + i] = stored[i][output];
      }
    }
    strip.first_row = first_row;
  }

  const StoredTensor& tensor_;
  size_t inputs_;
  size_t outputs_;
  std::mutex mutex_;
  std::map<std::thread::id, Strip> strips_;
};

std::vector<uint8_t> read_bytes(const StoredTensor& tensor, size_t first, size_t count) {
  std::vector<uint8_t> bytes(count);
  tensor.file->read(tensor.offset + first, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

[[noreturn]] void refuse_scales(const StoredTensor& scales) {
  throw InputError("{}: tensor '{}' has a scale that is NaN or overflows", scales.file->path().string(),
                   scales.name);
}

}  // namespace

RowReader plain_rows(const StoredTensor& tensor) {
  return [&tensor](size_t first_row, std::span<Bf16> rows) {
    tensor.read_operands(first_row * tensor.shape.back(), rows);
  };
}

RowReader transposed_rows(const StoredTensor& tensor) {
  return [strips = std::make_shared<Strips>(tensor)](size_t first_row, std::span<Bf16> rows) {
    strips->read(first_row, rows);
  };
}

RowReader fp8_rows(const StoredTensor& codes, const StoredTensor& scales, WeightFormat format,
                   size_t block_outputs) {
  return [&codes, &scales, format, block_outputs](size_t first_row, std::span<Bf16> rows) {
    const size_t inputs = codes.shape.back();
    const size_t words = format.row_words(inputs);
    const std::vector<uint8_t> bytes = read_bytes(codes, first_row * inputs, rows.size() / words * inputs);
    std::vector<float> own_scales(format.groups(inputs));
    if (std::ranges::count_if(bytes, [](uint8_t code) { return (code & kFp8Nan) == kFp8Nan; }) > 0)
      throw InputError("{}: tensor '{}' holds NaN", codes.file->path().string(), codes.name);
    std::ranges::fill(rows, 0);
    for (size_t i = 0; i < rows.size() / words; ++i) {
      if (i == 0 || (first_row + i) % block_outputs == 0)
        scales.read((first_row + i) / block_outputs * own_scales.size(), own_scales);
      const CodedRow row(format, inputs, rows.subspan(i * words, words));
      std::copy_n(&bytes[i * inputs], inputs, row.codes);
      for (size_t group = 0; group < own_scales.size(); ++group) {
        if (!(std::abs(own_scales[group]) <= kLargestFp8Scale)) refuse_scales(scales);
        row.set_fp8_scale(group, own_scales[group]);
      }
    }
  };
}

RowReader mxfp4_rows(const StoredTensor& blocks, const StoredTensor& scales) {
  return [&blocks, &scales](size_t first_row, std::span<Bf16> rows) {
    constexpr WeightFormat kFormat{Encoding::kMxfp4};
    const size_t groups = scales.shape.back();
    const size_t inputs = groups * kFormat.group;
    const size_t words = kFormat.row_words(inputs);
    const size_t count = rows.size() / words;
    const std::vector<uint8_t> codes = read_bytes(blocks, first_row * inputs / 2, count * inputs / 2);
    const std::vector<uint8_t> exponents = read_bytes(scales, first_row * groups, count * groups);
    if (std::ranges::max(exponents) > kLargestMxExponent) refuse_scales(scales);
    for (size_t i = 0; i < count; ++i) {
      rows[(i + 1) * words - 1] = 0;  // an odd number of scales leaves a byte over
      const CodedRow row(kFormat, inputs, rows.subspan(i * words, words));
      std::copy_n(&codes[i * inputs / 2], inputs / 2, row.codes);
      std::copy_n(&exponents[i * groups], groups, row.scales);
    }
  };
}

RowReader reordered(RowReader read, size_t row_words, std::function<size_t(size_t)> stored_row) {
  return [read = std::move(read), row_words, stored_row = std::move(stored_row)](size_t first_row,
                                                                                 std::span<Bf16> rows) {
    constexpr size_t kMostSpanned = 256;  // rows that lie this close come in one read
    const size_t end_row = first_row + rows.size() / row_words;
    std::vector<Bf16> spanned;
    for (size_t start = first_row, end = start; start < end_row; start = end) {
      size_t low = stored_row(start);
      size_t high = low;
      for (; end < end_row && std::max(high, stored_row(end)) - std::min(low, stored_row(end)) < kMostSpanned;
           ++end) {
        low = std::min(low, stored_row(end));
        high = std::max(high, stored_row(end));
      }
      spanned.resize((high + 1 - low) * row_words);
      read(low, spanned);
      for (size_t row = start; row < end; ++row)
        std::copy_n(&spanned[(stored_row(row) - low) * row_words], row_words,
                    &rows[(row - first_row) * row_words]);
    }
  };
}

}  // namespace cobatch
