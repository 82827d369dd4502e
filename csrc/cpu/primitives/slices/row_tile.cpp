#include "cpu/primitives/slices/row_tile.h"

#include <algorithm>
#include <climits>

#include "cpu/primitives/register_transpose.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Asks for the lines of a block of equal rows, a few at a time: each holds one of the core's few
// fill buffers until it comes, and a burst of them would stall the work in between.
class BlockPrefetcher {
 public:
  // The block lies `ahead` bytes past `origin`.
  BlockPrefetcher(const void* origin, int64_t ahead, int rows, int64_t row_bytes, int64_t pitch)
      : origin_(origin), row_(ahead), rows_left_(rows), row_bytes_(row_bytes), pitch_(pitch) {}

  THOPS_INLINE void ask(int lines) {
    for (; lines > 0 && rows_left_ > 0; --lines) {
      prefetch(origin_, row_ + lesser(offset_, row_bytes_ - 1));
      // A row need not start at a line, so its last byte is asked for too.
      const bool is_last = offset_ >= row_bytes_ - 1;
      offset_ = is_last ? 0 : offset_ + kCacheLineBytes;
      row_ += is_last ? pitch_ : 0;
      rows_left_ -= is_last;
    }
  }

 private:
  const void* origin_;
  int64_t row_;
  int64_t offset_ = 0;
  int rows_left_;
  int64_t row_bytes_;
  int64_t pitch_;
};

// For the block after that of transpose_block. Rows that nearly touch count as one.
template <class T>
THOPS_INLINE BlockPrefetcher next_block(const T* source, int64_t stride, int count) {
  const int64_t pitch = stride * sizeof(T);
  const int64_t row_bytes = count * sizeof(T);
  const int64_t bytes = kLanes<T> * pitch;
  if (pitch > row_bytes + kCacheLineBytes) return {source, bytes, kLanes<T>, row_bytes, pitch};
  return {source, greater<int64_t>(bytes, kPrefetchBytes), 1, bytes, 0};
}

// Copies a vector's worth of positions of `count` adjacent slices. Loads are of whole cells.
template <class T>
THOPS_INLINE void transpose_block(const T* source, int64_t stride, int count, T* rows,
                                  int64_t pitch) {
  constexpr int kCell = kCellLanes<T>;
  BlockPrefetcher next = next_block(source, stride, count);
  for (int first = 0; first < count; first += kCell) {
    next.ask(kCell + 1);
    // Stores wait for their lines one after another, unless those were asked for.
    const T* next_rows = first + kCell < count ? rows + (first + kCell) * pitch : rows + kLanes<T>;
    for (int i = 0; i < lesser(kCell, count); ++i) __builtin_prefetch(next_rows + i * pitch, 1);
    Vector<T> cells[kCell];
    load_transposed<T>([&](int i) THOPS_INLINE_LAMBDA { return source + i * stride + first; },
                       cells);
    unroll<kCell>([&](auto i) THOPS_INLINE_LAMBDA {
      if (first + i < count) store(rows + (first + i) * pitch, cells[i]);
    });
  }
  next.ask(INT_MAX);
}

}  // namespace

int slices_per_tile(const SlicePlan& plan, int element_bytes, int64_t positions) {
  if (!plan.interleaved()) return 1;
  const int64_t bytes =
      std::clamp<int64_t>(kTileBytes / positions / kCacheLineBytes * kCacheLineBytes,
                          kNarrowestTileBytes, kWidestTileBytes);
  return static_cast<int>(lesser(bytes / element_bytes, plan.batch[0].size));
}

template <class T>
void RowTile<T>::place(SliceCursor& cursor, int slices, int64_t positions) {
  const BatchDim& inner = memory_.plan.batch[0];
  runs_ = 0;
  for (int slice = 0; slice < slices;) {
    run_starts_[runs_++] = slice;
    const SliceRun run = cursor.next_run(slices - slice);
    for (int i = 0; i < run.count; ++i) {
      at_[slice++] = {run.at.input + i * inner.input_stride,
                      run.at.output + i * inner.output_stride};
    }
  }
  run_starts_[runs_] = slices;
  pitch_ = in_odd_lines<T>(positions);
  rows_.reserve(slices * pitch_);
}

template <class T>
void RowTile<T>::copy(int64_t begin, int64_t end, int64_t offset) const {
  const int64_t stride = memory_.plan.stride;
  const int64_t step = memory_.plan.batch[0].input_stride;
  const int64_t pitch = pitch_;
  for (int run = 0; run < runs_; ++run) {
    const int first = run_starts_[run];
    const int count = run_starts_[run + 1] - first;
    const T* source = memory_.data + at_[first].input + begin * stride;
    T* rows = rows_.data() + first * pitch + offset;
    int64_t done = 0;
    if (step == 1 && stride > 0) {
      // Whole cells would take the last few positions of the tensor past its end.
      const int64_t room =
          memory_.extent - (source - memory_.data) - round_up(count, kCellLanes<T>);
      const int64_t safe = room < 0 ? 0 : lesser(end - begin, room / stride + 1);
      while (safe >= kLanes<T> && done < safe) {
        done = lesser(done, safe - kLanes<T>);
        transpose_block(source + done * stride, stride, count, rows + done, pitch);
        done += kLanes<T>;
      }
    }
    // Short stretches, so that a line is still cached when the last slice wants it.
    constexpr int64_t kStretch = 64;
    for (; done < end - begin; done += kStretch) {
      const int64_t stop = lesser(done + kStretch, end - begin);
      for (int slice = 0; slice < count; ++slice) {
        for (int64_t i = done; i < stop; ++i)
          rows[slice * pitch + i] = source[slice * step + i * stride];
      }
    }
  }
}

#define THOPS_INSTANTIATE(T) template class RowTile<T>;
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
