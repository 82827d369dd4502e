#pragma once

#include <algorithm>

#include "core/selection/topk.h"
#include "cpu/primitives/decode.h"
#include "cpu/runtime/host.h"

namespace thops::cpu::THOPS_ISA {

// Writes the k results of one slice after another. Where those lie far apart, as along dim 0, each
// would miss the cache. It then holds several slices back, until it is full or destroyed.
template <class Key>
class TopKWriter {
 public:
  explicit TopKWriter(const TopKTask<Key>& task)
      : task_(task),
        pitch_(in_odd_lines<std::byte>(task.k)),
        capacity_(task.input.plan.output_step == 1 ? 0
                                                   : lesser(kMostResults / pitch_, kMostSlices)),
        values_(capacity_ * pitch_),
        positions_(capacity_ * pitch_) {}
  TopKWriter(const TopKWriter&) = delete;
  TopKWriter& operator=(const TopKWriter&) = delete;
  ~TopKWriter() { flush(); }

  // Overwrites `keys`, which must have room for whole vectors.
  void write(SliceOffsets at, Key* keys, const uint32_t* positions) {
    const int64_t k = task_.k;
    restore(at, keys, positions);
    if (capacity_ > 0) {
      std::copy_n(keys, k, values_.data() + held_ * pitch_);
      std::copy_n(positions, k, positions_.data() + held_ * pitch_);
      outputs_[held_] = at.output;
      if (++held_ == capacity_) flush();
      return;
    }
    const int64_t step = task_.input.plan.output_step;
    Key* __restrict values = task_.values + at.output;
    int64_t* __restrict indices = task_.indices + at.output;
    if (step == 1) {
      std::copy_n(keys, k, values);
      std::copy_n(positions, k, indices);
      return;
    }
    for (int64_t rank = 0; rank < k; ++rank) {
      values[rank * step] = keys[rank];
      indices[rank * step] = positions[rank];
    }
  }

 private:
  static constexpr int64_t kMostSlices = 32;
  static constexpr int64_t kMostResults = 40'000;

  void restore(SliceOffsets at, Key* keys, const uint32_t* positions) const {
    const KeyCodec<Key> codec = task_.input.codec;
    const int64_t k = task_.k;
    for (int64_t i = 0; i < k; i += kLanes<Key>) {
      store(keys + i, restore_bits(codec, load(keys + i), k - i, [&](int lane) THOPS_INLINE_LAMBDA {
              return *task_.input.address_of(at, positions[i + lane]);
            }));
    }
  }

  void flush() {
    constexpr int64_t kRanksAhead = 8;
    const int64_t held = std::exchange(held_, 0);
    const int64_t step = task_.input.plan.output_step;
    const int64_t pitch = pitch_;
    for (int64_t rank = 0; held > 0 && rank < task_.k; ++rank) {
      Key* __restrict values = task_.values + rank * step;
      int64_t* __restrict indices = task_.indices + rank * step;
      for (int64_t slice = 0; slice < held + 7; slice += 8) {
        const int64_t output = outputs_[lesser(slice, held - 1)];
        prefetch(values + output, kRanksAhead * step * sizeof(Key));
        prefetch(indices + output, kRanksAhead * step * sizeof(int64_t));
      }
      const Key* held_values = values_.data() + rank;
      const uint32_t* held_positions = positions_.data() + rank;
      for (int64_t slice = 0; slice < held; ++slice) {
        const int64_t output = outputs_[slice];
        values[output] = held_values[slice * pitch];
        indices[output] = held_positions[slice * pitch];
      }
    }
  }

  const TopKTask<Key>& task_;
  int64_t pitch_;
  int64_t capacity_;
  int64_t held_ = 0;
  int64_t outputs_[kMostSlices];
  Buffer<Key> values_;
  Buffer<uint32_t> positions_;
};

}  // namespace thops::cpu::THOPS_ISA
