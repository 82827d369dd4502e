#include "cpu/filters/key_rows.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Keys of floats, if none is NaN. The smallest bits are those of -0, and the largest magnitudes
// those of NaN.
template <class Key>
struct NumberEncoder {
  Vector<Key> flip;
  Vector<Key> lowest{};
  Vector<Key> largest{};

  THOPS_INLINE Vector<Key> operator()(Vector<Key> bits) {
    const Vector<Key> magnitude = bits & kMaxKey<Key>;
    lowest = lesser(lowest, bits);
    largest = greater(largest, magnitude);
    return (bits < 0 ? -magnitude : bits) ^ flip;
  }
};

}  // namespace

template <class Key>
bool load_keys(Key* rows, int64_t pitch, const RankProblem& problem, WindowCodec<Key> codec,
               const Band& band, RowRun run) {
  const auto load_with = [&](auto&& map) THOPS_INLINE_LAMBDA {
    load_converted(rows, pitch, problem.stencil, static_cast<const Key*>(problem.input),
                   band.image.input, band, run, codec.constant(),
                   [&](const Key* source, int64_t count, Key* target) THOPS_INLINE_LAMBDA {
                     // A copy can stay in registers, whatever the stores may alias.
                     auto local = map;
                     map_run(source, count, target, local);
                     if constexpr (std::is_copy_assignable_v<decltype(local)>) map = local;
                   });
  };
  if (!codec.is_floating() && !codec.is_bool()) {
    load_with([=](Vector<Key> bits) THOPS_INLINE_LAMBDA { return codec.flip_only(bits); });
    return false;
  }
  if constexpr (sizeof(Key) > 1) {
    NumberEncoder<Key> encoder{codec.flip_only(Vector<Key>{})};
    load_with(encoder);
    if (!any_lane(codec.is_lossy(encoder.largest)))
      return codec.constant_is_lossy() || any_lane(encoder.lowest == kMinKey<Key>);
  }
  load_with([=](Vector<Key> bits) THOPS_INLINE_LAMBDA { return codec.encode(bits); });
  return sizeof(Key) > 1;
}

template <class Key>
void store_keys(Key* target, int64_t stride, WindowCodec<Key> codec, const Key* rows, int64_t pitch,
                int count, int width) {
  const auto store_with = [&](auto map) THOPS_INLINE_LAMBDA {
    for (int row = 0; row < count; ++row)
      map_run(rows + row * pitch, width, target + row * stride, map);
  };
  if (sizeof(Key) == 1 || !codec.is_floating())
    return store_with([=](Vector<Key> keys) THOPS_INLINE_LAMBDA { return codec.flip_only(keys); });
  store_with([=](Vector<Key> keys) THOPS_INLINE_LAMBDA { return codec.decode(keys); });
}

#define THOPS_INSTANTIATE(Key)                                                                    \
  template bool load_keys(std::add_pointer_t<Key>, int64_t, const RankProblem&, WindowCodec<Key>, \
                          const Band&, RowRun);                                                   \
  template void store_keys(std::add_pointer_t<Key>, int64_t, WindowCodec<Key>, const Key*,        \
                           int64_t, int, int);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
