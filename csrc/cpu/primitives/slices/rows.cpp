#include "cpu/primitives/slices/rows.h"

#include <algorithm>

#include "cpu/primitives/register_transpose.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Copies positions [begin, end) of kCellLanes adjacent slices to rows; returns where it stopped.
template <class Key>
int64_t transpose_to_rows(const Key* source, int64_t stride, int64_t begin, int64_t end, Key* rows,
                          int64_t pitch) {
  for (; begin + kLanes<Key> <= end; begin += kLanes<Key>) {
    Vector<Key> parts[kCellLanes<Key>];
    load_transposed<Key>([&](int i) THOPS_INLINE_LAMBDA { return source + (begin + i) * stride; },
                         parts);
    unroll<kCellLanes<Key>>([&](auto i)
                                THOPS_INLINE_LAMBDA { store(rows + i * pitch + begin, parts[i]); });
  }
  return begin;
}

template <class Key>
int64_t search(KeyCodec<Key> codec, const Key* bits, int64_t begin, int64_t end, Key key) {
  while (begin + kLanes<Key> <= end && !any_lane(codec.encode(load(bits + begin)) == key)) {
    begin += kLanes<Key>;
  }
  while (begin < end && codec.encode(bits[begin]) != key) ++begin;
  return begin;
}

}  // namespace

template <class Key>
Row<Key> RowReader<Key>::next() {
  const SlicePlan& plan = input_.plan;
  if (batch_used_ == batch_size_) {
    if (unread_ == 0) return {};
    if (plan.stride == 1) {
      --unread_;
      const SliceOffsets at = cursor_.next();
      return {input_.data + at.input, plan.length, at};
    }
    copy_batch();
  }
  const int number = batch_used_++;
  return {copies_.data() + number * pitch_, plan.length, batch_[number]};
}

template <class Key>
void RowReader<Key>::copy_batch() {
  const SlicePlan& plan = input_.plan;
  batch_size_ = static_cast<int>(lesser<int64_t>(unread_, plan.interleaved() ? kMaxBatch : 1));
  batch_used_ = 0;
  unread_ -= batch_size_;
  for (int i = 0; i < batch_size_; ++i) batch_[i] = cursor_.next();
  // An odd number of cache lines apart, the rows fall in different cache sets.
  pitch_ = (ceil_div(plan.length, kMaxBatch) | 1) * kMaxBatch;
  copies_.reserve(batch_size_ * pitch_);

  const auto adjacent_from = [&](int first) {
    if (first + kCellLanes < Key >> batch_size_) return false;
    for (int i = 1; i < kCellLanes<Key>; ++i) {
      if (batch_[first + i].input != batch_[first].input + i) return false;
    }
    return true;
  };
  // Short stretches, so that a line is still cached when the batch's last slice wants it.
  constexpr int64_t kStretch = 64;
  const int64_t stride = plan.stride;
  RowParts(plan.length).for_each([&](int64_t, int64_t begin, int64_t end) {
    for (int64_t start = begin; start < end; start += kStretch) {
      const int64_t stop = lesser(start + kStretch, end);
      for (int slice = 0; slice < batch_size_;) {
        const bool adjacent = adjacent_from(slice);
        const int64_t done =
            adjacent ? transpose_to_rows(input_.data + batch_[slice].input, stride, start, stop,
                                         copies_.data() + slice * pitch_, pitch_)
                     : start;
        for (const int last = slice + (adjacent ? kCellLanes<Key> : 1); slice < last; ++slice) {
          const Key* source = input_.data + batch_[slice].input;
          Key* row = copies_.data() + slice * pitch_;
          for (int64_t i = done; i < stop; ++i) row[i] = source[i * stride];
        }
      }
    }
  });
}

template <class Key>
int64_t first_index_of(KeyCodec<Key> codec, const Row<Key>& row, Key key) {
  // A frequent key turns up early, before other threads could wake.
  const int64_t head = lesser(row.length, kMinSplitRowLength);
  const int64_t early = search(codec, row.bits, 0, head, key);
  if (early < head) return early;

  const RowParts parts(row.length);
  const Buffer<int64_t> found(parts.count);
  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    const int64_t index = search(codec, row.bits, greater(begin, head), end, key);
    found[part] = index < end ? index : row.length;
  });
  return *std::min_element(found.data(), found.data() + parts.count);
}

#define THOPS_INSTANTIATE(Key)   \
  template class RowReader<Key>; \
  template int64_t first_index_of(KeyCodec<Key>, const Row<Key>&, Key);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
