#include "cpu/selection/candidates.h"

#include <algorithm>
#include <utility>

#include "cpu/selection/sieve.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// So many candidates beyond the k wanted cost less to carry along than to drop.
constexpr int64_t kFewSpare = 64;

// Sets minima[g] to the smallest key among the elements whose offset is g modulo `groups`.
template <class Key>
void find_minima(KeyCodec<Key> codec, Stretch<Key> piece, int64_t groups, Key* minima) {
  constexpr int kWidth = kLanes<Key>;
  constexpr int kRowsAtOnce = 4;
  const auto keys_at = [&](int64_t offset) THOPS_INLINE_LAMBDA {
    prefetch_ahead(piece.bits + offset);
    return codec.encode(load(piece.bits + offset));
  };
  for (int64_t g = 0; g < groups; g += kWidth) store(minima + g, keys_at(g));
  int64_t row = groups;
  for (; row + kRowsAtOnce * groups <= piece.count; row += kRowsAtOnce * groups) {
    for (int64_t g = 0; g < groups; g += kWidth) {
      Vector<Key> smallest = keys_at(row + g);
      unroll<kRowsAtOnce - 1>([&](auto i) THOPS_INLINE_LAMBDA {
        smallest = lesser(smallest, keys_at(row + (i + 1) * groups + g));
      });
      store(minima + g, lesser(load(minima + g), smallest));
    }
  }
  for (int64_t g = 0; row + kWidth <= piece.count; row += kWidth) {
    store(minima + g, lesser(load(minima + g), keys_at(row)));
    g = g + kWidth == groups ? 0 : g + kWidth;
  }
}

}  // namespace

template <class Key>
void Candidates<Key>::make_room(int64_t more) {
  // Keys and positions are both handled in whole vectors.
  const int64_t wanted = count_ + more + greater(kLanes<Key>, kLanes<uint32_t>);
  if (wanted <= std::ssize(keys_)) return;
  keys_.resize(wanted);
  positions_.resize(wanted);
}

template <class Key>
void Candidates<Key>::expect(int64_t count) {
  const int64_t room = count + count / 8 + kFewSpare + kLanes<Key>;
  if (std::cmp_less(count, keys_.capacity())) return;
  keys_.reserve(room);
  positions_.reserve(room);
}

// The k-th smallest of the minima of some groups has k keys at or below it. With three groups for
// each of k, it has only a fifth more than k. Returns whether that lowered the bound.
template <class Key>
bool Candidates<Key>::lower_bound_for(Stretch<Key> piece, Tools& tools) {
  const int64_t k = tools.task.k;
  const int64_t groups = lesser(round_up(k <= 32 ? 2 * k : 3 * k, kLanes<Key>),
                                piece.count / 2 / kLanes<Key> * kLanes<Key>);
  if (4 * groups < 5 * k) return false;
  Key* minima = tools.selector.make_room(groups);
  find_minima(tools.task.input.codec, piece, groups, minima);
  const Key bound = k == 1 ? smallest_lane(load(minima)) : tools.selector.key_at(k - 1);
  if (bound >= bound_) return false;
  bound_ = bound;
  within_bound_ = 0;
  return true;
}

// Adds the candidates of the block's first elements, and returns how many those were.
template <class Key>
int64_t Candidates<Key>::sift(Stretch<Key> block, const TopKTask<Key>& task) {
  const KeyCodec<Key> codec = task.input.codec;
  const int64_t missing = task.k - within_bound_;
  if (missing <= 0 && bound_ == kMinKey<Key>) return block.count;
  const Vector<Key> limits = broadcast(static_cast<Key>(bound_ - (missing <= 0)));
  const Sieve<Key> sieve(codec, block.bits, static_cast<int>(block.count),
                         [=](Vector<Key> keys, uint64_t) THOPS_INLINE_LAMBDA {
                           return lanes_less(limits, keys) ^ first_bits(kLanes<Key>);
                         });
  if (sieve.is_empty()) return block.count;
  typename Sieve<Key>::Offsets offsets;
  int64_t count = sieve.list(offsets);
  int64_t done = block.count;
  // So many are mostly copies of the bound, which the next call will pass over.
  if (missing > 0 && count > missing + task.k / 2 + kFewSpare / 2) {
    count = missing;
    done = offsets[count];
  }

  make_room(count);
  Key* keys = keys_.data() + count_;
  uint32_t* positions = positions_.data() + count_;
  for (int64_t i = 0; i < count; ++i) keys[i] = block.bits[offsets[i]];
  for (int64_t i = 0; i < count; i += kLanes<Key>) store(keys + i, codec.encode(load(keys + i)));
  for (int64_t i = 0; i < count; i += kLanes<uint32_t>)
    store(positions + i, Vector<uint32_t>(load(offsets + i)) + static_cast<uint32_t>(block.start));
  count_ += count;
  within_bound_ += count;
  return done;
}

// Leaves exactly k, still in order of position.
template <class Key>
void Candidates<Key>::keep_best(Tools& tools) {
  const int64_t k = tools.task.k;
  const int64_t count = count_;
  Key* keys = keys_.data();
  uint32_t* positions = positions_.data();
  std::copy_n(keys, count, tools.selector.make_room(count));
  const Key last = tools.selector.key_at(k - 1);
  int64_t ties_left = k;
  for (int64_t i = 0; i < count; i += kLanes<Key>)
    ties_left -= std::popcount(lanes_less(load(keys + i), broadcast(last)) & first_bits(count - i));

  int64_t kept = 0;
  for (int64_t i = 0; i < count; i += kLanes<Key>) {
    const Vector<Key> some = load(keys + i);
    uint64_t wanted = lanes_less(some, broadcast(last));
    for (uint64_t ties = lanes_equal(some, broadcast(last)); ties != 0 && ties_left > 0;
         ties &= ties - 1, --ties_left) {
      wanted |= ties & -ties;
    }
    for_each_bit(wanted & first_bits(count - i), [&](int lane) THOPS_INLINE_LAMBDA {
      keys[kept] = keys[i + lane];
      positions[kept++] = positions[i + lane];
    });
  }
  count_ = k;
  if (last > bound_) return;
  bound_ = last;
  within_bound_ = k;
}

template <class Key>
void Candidates<Key>::add(Stretch<Key> stretch, Tools& tools) {
  const int64_t k = tools.task.k;
  // A piece is read twice while the bound falls fast, as it does at first and on sorted data. So
  // it should fit in cache, but it must be long enough to pay for finding a bound.
  const int64_t piece_length = greater<int64_t>((32 << 10) / sizeof(Key), 64 * k);
  stretch.for_each_block(piece_length, [&](Stretch<Key> piece) {
    if (is_bound_falling_) is_bound_falling_ = lower_bound_for(piece, tools);
    int64_t dropped = 0;
    for (int64_t done = 0; done < piece.count;) {
      if (count_ >= 2 * k + kFewSpare) {
        dropped += count_ - k;
        keep_best(tools);
      }
      done += sift(piece.part(done, Sieve<Key>::kBlock), tools.task);
    }
    is_bound_falling_ |= dropped + count_ > 4 * k + 2 * kFewSpare;
  });
}

template <class Key>
void Candidates<Key>::append(const Candidates& later) {
  make_room(later.count_);
  std::copy_n(later.keys_.data(), later.count_, keys_.data() + count_);
  std::copy_n(later.positions_.data(), later.count_, positions_.data() + count_);
  count_ += later.count_;
}

template <class Key>
void Candidates<Key>::write(SliceOffsets at, Tools& tools) {
  const int64_t k = tools.task.k;
  if (count_ > k + k / 2 + kFewSpare) keep_best(tools);
  const auto [keys, positions] = tools.sorter.sort({keys_.data(), positions_.data()}, count_);
  tools.writer.write(at, keys, positions);
}

#define THOPS_INSTANTIATE(Key) template class Candidates<Key>;
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
