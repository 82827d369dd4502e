#include "cpu/filters/key_rows.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// The last vector is moved back to end with the run.
template <class Key, class Map>
THOPS_INLINE void map_run(const Key* source, int64_t count, Key* target, Map map) {
  if (count < kLanes<Key>) {
    for (int64_t i = 0; i < count; ++i) target[i] = map(source[i]);
    return;
  }
  const int64_t last = count - kLanes<Key>;
  for (int64_t i = 0; i < last; i += kLanes<Key>) store(target + i, map(load(source + i)));
  store(target + last, map(load(source + last)));
}

template <class Key>
bool encode_run(const WindowCodec<Key> codec, const Key* source, int64_t count, Key* target) {
  if (sizeof(Key) == 1 && codec.is_bool()) {
    map_run(source, count, target,
            [&](auto bits) THOPS_INLINE_LAMBDA { return codec.encode(bits); });
    return false;
  }
  if (sizeof(Key) == 1 || !codec.is_floating()) {
    map_run(source, count, target,
            [&](auto bits) THOPS_INLINE_LAMBDA { return codec.flip_only(bits); });
    return false;
  }
  // The smallest bits are those of -0, and the largest magnitudes those of NaN.
  Vector<Key> lowest = {};
  Vector<Key> largest = {};
  map_run(source, count, target, [&](auto bits) THOPS_INLINE_LAMBDA {
    const Vector<Key> lanes = Vector<Key>{} + bits;
    lowest = lesser(lowest, lanes);
    largest = greater(largest, lanes & kMaxKey<Key>);
    return static_cast<decltype(bits)>(codec.flip_only(mirror_negative_floats(codec, bits)));
  });
  if (!any_lane(codec.is_lossy(largest))) return any_lane(lowest == kMinKey<Key>);
  map_run(source, count, target, [&](auto bits) THOPS_INLINE_LAMBDA { return codec.encode(bits); });
  return true;
}

}  // namespace

template <class Key>
bool load_keys(Key* row, const RankProblem& problem, const WindowCodec<Key>& codec,
               const Band& band, int64_t z, int64_t y) {
  bool is_lossy = codec.constant_is_lossy();
  load_row(row, problem.stencil, static_cast<const Key*>(problem.input) + band.image.input, band, z,
           y, codec.constant(), [&](const Key* source, int64_t count, Key* target) {
             is_lossy |= encode_run(codec, source, count, target);
           });
  return is_lossy;
}

template <class Key>
void store_keys(Key* target, WindowCodec<Key> codec, const Key* row, int count) {
  if (sizeof(Key) == 1 || !codec.is_floating()) {
    return map_run(row, count, target,
                   [&](auto key) THOPS_INLINE_LAMBDA { return codec.flip_only(key); });
  }
  map_run(row, count, target, [&](auto key) THOPS_INLINE_LAMBDA { return codec.decode(key); });
}

#define THOPS_INSTANTIATE(Key)                                                                  \
  template bool load_keys(std::add_pointer_t<Key>, const RankProblem&, const WindowCodec<Key>&, \
                          const Band&, int64_t, int64_t);                                       \
  template void store_keys(std::add_pointer_t<Key>, WindowCodec<Key>, const Key*, int);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
