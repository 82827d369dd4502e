#include "cpu/primitives/slices/rows.h"

#include <algorithm>

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key, class Matches>
THOPS_INLINE int64_t first_match(const Key* bits, int64_t count, Matches matches) {
  constexpr int kWidth = kLanes<Key>;
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
    if (const uint64_t found = matches(load(bits + i))) return i + std::countr_zero(found);
  }
  if (i == count) return count;
  return lesser(count, i + std::countr_zero(matches(load_first(bits + i, count - i))));
}

}  // namespace

template <class Key>
void RowReader<Key>::copy_tile() {
  const SlicePlan& plan = memory_.plan;
  tile_size_ =
      static_cast<int>(lesser<int64_t>(unread_, slices_per_tile(plan, sizeof(Key), plan.length)));
  tile_used_ = 0;
  unread_ -= tile_size_;
  tile_.place(cursor_, tile_size_, plan.length);
  RowParts(plan.length).for_each([&](int64_t, int64_t begin, int64_t end) {
    tile_.copy(begin, end, /*offset=*/begin);
  });
}

template <class Key>
int64_t search(KeyCodec<Key> codec, const Key* bits, int64_t count, Key key) {
  const bool takes_magnitudes = codec.negating_sign != codec.float_sign;
  const bool has_many_forms = codec.truth_bits != 0 || takes_magnitudes || codec.is_lossy(key);
  if (has_many_forms) {
    return first_match(bits, count, [=](Vector<Key> some) THOPS_INLINE_LAMBDA {
      return lanes_equal(codec.encode(some), broadcast(key));
    });
  }
  return first_match(bits, count,
                     [wanted = broadcast(codec.decode(key))](Vector<Key> some)
                         THOPS_INLINE_LAMBDA { return lanes_equal(some, wanted); });
}

template <class Key>
int64_t first_index_of(KeyCodec<Key> codec, const Row<Key>& row, Key key) {
  // A frequent key turns up early, before other threads could wake.
  const int64_t head = lesser(row.length, kMinSplitRowLength);
  const int64_t early = search(codec, row.bits, head, key);
  if (early < head) return early;

  const RowParts parts(row.length);
  const Buffer<int64_t> found(parts.count);
  parts.for_each([&](int64_t part, int64_t begin, int64_t end) {
    begin = greater(begin, head);
    const int64_t index = begin + search(codec, row.bits + begin, end - begin, key);
    found[part] = index < end ? index : row.length;
  });
  return *std::min_element(found.data(), found.data() + parts.count);
}

#define THOPS_INSTANTIATE(Key)                                      \
  template class RowReader<Key>;                                    \
  template int64_t search(KeyCodec<Key>, const Key*, int64_t, Key); \
  template int64_t first_index_of(KeyCodec<Key>, const Row<Key>&, Key);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
