// Readers of a checkpoint's matrices, for each way in which they are stored. The tensors must outlive them.
#pragma once

#include "engine/model/safetensors.h"
#include "engine/model/weight_source.h"

namespace cobatch {

RowReader plain_rows(const StoredTensor& tensor);

// The tensor is [stack][inputs][outputs].
RowReader transposed_rows(const StoredTensor& tensor);

// `scales` has one value for each block of `block_outputs` by `format.group`.
RowReader fp8_rows(const StoredTensor& codes, const StoredTensor& scales, WeightFormat format,
                   size_t block_outputs);

RowReader mxfp4_rows(const StoredTensor& blocks, const StoredTensor& scales);

// Row r is row stored_row(r) of `read`.
RowReader reordered(RowReader read, size_t row_words, std::function<size_t(size_t)> stored_row);

}  // namespace cobatch
