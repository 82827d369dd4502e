// Floyd and Rivest's method: a sample gives two keys that almost surely bracket the ranks, and one
// pass over the slice keeps the few elements between them.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "cpu/primitives/slices/panel.h"
#include "cpu/selection/row_selector.h"
#include "cpu/selection/sample.h"
#include "cpu/selection/sieve.h"
#include "cpu/selection/strategies.h"
#include "cpu/selection/wanted_ranks.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Ranks within this fraction of a slice share a pass over it, which bounds what the pass keeps.
constexpr int64_t kBracketsPerSlice = 16;

// The copies of one key.
struct Copies {
  int64_t count = 0;
  uint32_t first = 0;

  void append(Copies later) {
    if (count == 0) first = later.first;
    count += later.count;
  }
};

// What a pass over part of a slice saw. Copies of the bracket's ends are only counted, so that
// repeated values cannot swell what is kept. Threads fill neighbouring ones, hence the alignment.
template <class Key>
struct alignas(kCacheLineBytes) Seen {
  int64_t below = 0;
  Copies low, high, largest;
  std::vector<Key> inside;  // as bits
  std::vector<uint32_t> positions;

  void clear() {
    below = 0;
    low = high = largest = {};
    inside.clear();
    positions.clear();
  }

  void append(const Seen& later) {
    below += later.below;
    low.append(later.low);
    high.append(later.high);
    largest.append(later.largest);
    inside.insert(inside.end(), later.inside.begin(), later.inside.end());
    positions.insert(positions.end(), later.positions.begin(), later.positions.end());
  }
};

// The state of the search in one slice.
template <class Key>
struct Search {
  Key low = 0;
  Key high = 0;
  double margin = kSampleMargin;
  int64_t largest = -1;  // how many keys are the largest, once a pass has counted them
  size_t ranks_found = 0;
};

template <class Key>
void sift_block(const SelectTask<Key>& task, const Search<Key>& bracket, Stretch<Key> block,
                Seen<Key>& seen) {
  const KeyCodec<Key> codec = task.input.codec;
  const Vector<Key> lows = broadcast(bracket.low);
  const Vector<Key> highs = broadcast(bracket.high);
  // With many slices in a panel, the ends of their lists have left the cache since their last turn.
  for (int line = 0; line < 4; ++line) {
    prefetch(std::to_address(seen.inside.end()), line * kCacheLineBytes);
    prefetch(std::to_address(seen.positions.end()), 2 * line * kCacheLineBytes);
    prefetch(std::to_address(seen.positions.end()), (2 * line + 1) * kCacheLineBytes);
  }
  int64_t below = 0;
  int64_t past_low = 0;
  int64_t at_high = 0;
  int64_t largest = 0;
  const Sieve<Key> sieve(codec, block.bits, static_cast<int>(block.count),
                         [&](Vector<Key> keys, uint64_t valid) THOPS_INLINE_LAMBDA {
                           const uint64_t past = lanes_less(lows, keys) & valid;
                           past_low += std::popcount(past);
                           below += std::popcount(lanes_less(keys, lows) & valid);
                           at_high += std::popcount(lanes_equal(keys, highs) & valid);
                           largest +=
                               std::popcount(lanes_equal(keys, broadcast(kMaxKey<Key>)) & valid);
                           return past & lanes_less(keys, highs);
                         });
  seen.below += below;
  const auto add = [&](Copies& copies, Key key, int64_t count) {
    if (count > 0 && copies.count == 0 && task.indices != nullptr)
      copies.first = block.start + search(codec, block.bits, block.count, key);
    copies.count += count;
  };
  add(seen.low, bracket.low, block.count - below - past_low);
  add(seen.high, bracket.high, bracket.high == bracket.low ? 0 : at_high);
  add(seen.largest, kMaxKey<Key>, largest);
  if (sieve.is_empty()) return;

  typename Sieve<Key>::Offsets offsets;
  const int count = sieve.list(offsets);
  Key kept[Sieve<Key>::kBlock];
  for (int i = 0; i < count; ++i) kept[i] = block.bits[offsets[i]];
  seen.inside.insert(seen.inside.end(), kept, kept + count);
  if (task.indices == nullptr) return;
  auto* positions = reinterpret_cast<uint32_t*>(offsets);
  for (int i = 0; i < count; i += kLanes<uint32_t>)
    store(positions + i, load(positions + i) + static_cast<uint32_t>(block.start));
  seen.positions.insert(seen.positions.end(), positions, positions + count);
}

template <class Key>
class BracketSelector {
 public:
  explicit BracketSelector(const SelectTask<Key>& task)
      : task_(task), samples_(sample_size(task.input.plan.length)), tools_(task) {}

  void run(Panel<Key>& panel) {
    searches_.assign(panel.slices(), {});
    seen_.resize(panel.slices() * panel.parts());
    found_.reserve(panel.slices() * tools_.wanted.most());
    while (panel.has_open_slices()) {
      panel.for_slices(tools_, [&](int64_t slice, Tools& tools) { aim(panel, slice, tools); });
      panel.read(tools_, [&](int64_t slice, int64_t part, Stretch<Key> stretch, Tools&) {
        stretch.for_each_block(Sieve<Key>::kBlock, [&](Stretch<Key> block) {
          sift_block(task_, searches_[slice], block, seen_[slice * panel.parts() + part]);
        });
      });
      panel.for_slices(tools_, [&](int64_t slice, Tools& tools) { conclude(panel, slice, tools); });
    }
  }

 private:
  struct Tools {
    const SelectTask<Key>& task;
    RowSelector<Key> selector;
    WantedRanks<Key> wanted;
    Buffer<Key> sample;
    Seen<Key> joined;

    explicit Tools(const SelectTask<Key>& task)
        : task(task), selector(task.input.codec), wanted(task) {}
  };

  // Brackets the first rank that is still missing, and those near it.
  void aim(const Panel<Key>& panel, int64_t slice, Tools& tools) {
    Search<Key>& search = searches_[slice];
    const int64_t length = task_.input.plan.length;
    tools.sample.reserve(samples_);
    panel.sample(slice, samples_, tools.sample.data());
    const int64_t estimate = tools.selector.take(tools.sample.data(), samples_) * length / samples_;
    const auto ranks = tools.wanted.given(search.largest < 0 ? estimate : search.largest)
                           .subspan(search.ranks_found);
    const int64_t reach = ranks.front() + length / kBracketsPerSlice;
    const int64_t last = std::upper_bound(ranks.begin(), ranks.end(), reach)[-1];
    const int64_t from = rank_in_sample(ranks.front(), length, samples_, -search.margin);
    const int64_t to = rank_in_sample(last, length, samples_, search.margin);
    const uint32_t end_ranks[] = {static_cast<uint32_t>(greater<int64_t>(from, 0)),
                                  static_cast<uint32_t>(lesser(to, samples_ - 1))};
    Found<Key> ends[2];
    tools.selector.find(end_ranks, 0, /*wants_indices=*/false, ends);
    search.low = from < 0 ? kMinKey<Key> : ends[0].key;
    search.high = to >= samples_ ? kMaxKey<Key> : ends[1].key;

    // Growing would copy what is kept, and touch twice the memory. Most lists of the last panel are
    // long enough.
    const int64_t expected = (end_ranks[1] - end_ranks[0] + 2) * length / samples_ / panel.parts();
    for (int64_t part = 0; part < panel.parts(); ++part) {
      Seen<Key>& seen = seen_[slice * panel.parts() + part];
      seen.clear();
      if (std::cmp_less_equal(expected, seen.inside.capacity())) continue;
      seen.inside.reserve(expected * 5 / 4);
      if (task_.indices != nullptr) seen.positions.reserve(expected * 5 / 4);
    }
  }

  const Seen<Key>& join_parts(const Panel<Key>& panel, int64_t slice, Tools& tools) const {
    const std::span parts(&seen_[slice * panel.parts()], panel.parts());
    if (parts.size() == 1) return parts[0];
    size_t inside = 0;
    for (const Seen<Key>& part : parts) inside += part.inside.size();
    tools.joined.clear();
    tools.joined.inside.reserve(inside);
    if (task_.indices != nullptr) tools.joined.positions.reserve(inside);
    for (const Seen<Key>& part : parts) tools.joined.append(part);
    return tools.joined;
  }

  // Finds the missing ranks in order, as far as the pass has settled them.
  void conclude(Panel<Key>& panel, int64_t slice, Tools& tools) {
    Search<Key>& search = searches_[slice];
    const Seen<Key>& seen = join_parts(panel, slice, tools);
    search.largest = seen.largest.count;
    const auto ranks = tools.wanted.given(search.largest);
    Found<Key>* found = found_.data() + slice * tools.wanted.most();

    size_t next = search.ranks_found;
    const auto is_next_in = [&](int64_t first, int64_t count) {
      return next < ranks.size() && ranks[next] >= first && ranks[next] < first + count;
    };
    const auto find_in = [&](int64_t first, Copies copies, Key key) {
      while (is_next_in(first, copies.count)) found[next++] = {key, copies.first};
    };
    const int64_t first_inside = seen.below + seen.low.count;
    const int64_t inside = std::ssize(seen.inside);
    find_in(seen.below, seen.low, search.low);
    if (const size_t first = next; is_next_in(first_inside, inside)) {
      while (is_next_in(first_inside, inside)) ++next;
      const bool wants_indices = task_.indices != nullptr;
      tools.selector.take(seen.inside.data(), inside);
      tools.selector.find(ranks.subspan(first, next - first), first_inside, wants_indices,
                          found + first);
      for (size_t i = first; wants_indices && i < next; ++i)
        found[i].index = seen.positions[found[i].index];
    }
    find_in(first_inside + inside, seen.high, search.high);
    find_in(task_.input.plan.length - seen.largest.count, seen.largest, kMaxKey<Key>);

    // A bracket that misses is widened, in the end to all keys.
    search.margin = next == search.ranks_found ? 3 * search.margin : kSampleMargin;
    search.ranks_found = next;
    if (next < ranks.size()) return;
    tools.wanted.write(panel.at(slice), found);
    panel.close(slice);
  }

  const SelectTask<Key>& task_;
  int64_t samples_;
  Tools tools_;
  std::vector<Search<Key>> searches_;
  std::vector<Seen<Key>> seen_;  // by slice, then by part
  Buffer<Found<Key>> found_;     // by slice, then by rank
};

}  // namespace

template <class Key>
void select_by_bracket(const SelectTask<Key>& task) {
  parallel_panels<BracketSelector<Key>>(task);
}

#define THOPS_INSTANTIATE(Key) template void select_by_bracket(const SelectTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
