// Most real calls are votes among a few labels. Comparing whole vectors with each label is then
// much faster than sending each element to its counter.
#include <algorithm>
#include <atomic>
#include <vector>

#include "cpu/mode/strategies.h"
#include "cpu/primitives/slices/panel.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Each label costs a comparison per vector. With more, a counter per element is cheaper.
constexpr int kMaxLabels = 40;

// The keys of a sample of the whole input, ascending.
template <class Key>
struct Labels {
  int count = 0;
  Key keys[kMaxLabels + 1];
  Key other = 0;  // a key that is none of them

  // False if there are too many, or if the sample suggests that many were missed.
  bool find(const KeyedSlices<Key>& input) {
    const SlicePlan& plan = input.plan;
    const int64_t samples = lesser<int64_t>(plan.slices * plan.length / 16 + 1, 512);
    int times_seen[kMaxLabels + 1] = {};
    for (uint32_t i = 0; i < samples && count <= kMaxLabels; ++i) {
      const int64_t slice = sample_position(~i, lesser<int64_t>(plan.slices, UINT32_MAX));
      const Key key = input.codec.encode(
          input.data[plan.locate(slice).input + sample_position(i, plan.length) * plan.stride]);
      keys[count] = key;
      const int64_t label = std::find(keys, keys + count, key) - keys;
      count += label == count;
      ++times_seen[label];
      // So few labels would almost surely have shown a repeat by now.
      if (count == kMaxLabels / 2 && i + 1 == kMaxLabels / 2) return false;
    }
    if (count > kMaxLabels) return false;
    std::sort(keys, keys + count);
    while (std::binary_search(keys, keys + count, other)) ++other;
    // The keys seen once estimate the share of those never seen (Good and Turing).
    return 2 * std::ranges::count(times_seen, 1) < std::ranges::max(times_seen);
  }
};

template <class Key>
struct LabelTask : ModeTask<Key> {
  Labels<Key> labels;
  mutable std::atomic<bool> has_failed = false;

  explicit LabelTask(const ModeTask<Key>& task) : ModeTask<Key>(task) {}

  // Adds how often each label occurs to `counts`.
  void count(const Key* bits, int64_t length, uint32_t* __restrict counts) const {
    constexpr int kWidth = kLanes<Key>;
    const KeyCodec<Key> codec = this->input.codec;
    const auto count_in = [&]<int Count>(const Vector<Key>(&keys)[Count]) THOPS_INLINE_LAMBDA {
      for (int label = 0; label < labels.count; ++label) {
        const Vector<Key> wanted = broadcast(labels.keys[label]);
        uint32_t found = 0;
        unroll<Count>([&](auto i) THOPS_INLINE_LAMBDA {
          found += std::popcount(lanes_equal(keys[i], wanted));
        });
        counts[label] += found;
      }
    };
    int64_t done = 0;
    for (; done + 8 * kWidth <= length; done += 8 * kWidth) {
      Vector<Key> keys[8];
      unroll<8>([&](auto i) THOPS_INLINE_LAMBDA {
        prefetch_ahead(bits + done + i * kWidth);
        keys[i] = codec.encode(load(bits + done + i * kWidth));
      });
      count_in(keys);
    }
    const Vector<Key> others = broadcast(labels.other);
    for (; done < length; done += 4 * kWidth) {
      Vector<Key> keys[4];
      unroll<4>([&](auto i) THOPS_INLINE_LAMBDA {
        const int64_t start = lesser<int64_t>(done + i * kWidth, length);
        const auto rest = static_cast<Key>(lesser<int64_t>(length - start, kWidth));
        prefetch_ahead(bits + start);
        keys[i] =
            lane_numbers<Key>() < rest ? codec.encode(load_first(bits + start, rest)) : others;
      });
      count_in(keys);
    }
  }

  // The number of the label that is the slice's mode. Fails if some other key might be.
  int winner(const uint32_t* counts) const {
    const int candidates = labels.count - this->ignores(labels.keys[labels.count - 1]);
    int64_t others = this->input.plan.length;
    for (int label = 0; label < labels.count; ++label) others -= counts[label];
    // The count goes above the label, so that one maximum prefers the smaller of equals.
    int64_t best = 0;
    for (int label = 0; label < candidates; ++label)
      best = greater(best, int64_t{counts[label]} << 8 | (255 - label));
    if (best >> 8 > others) return 255 - static_cast<int>(best & 255);
    // A slice of ignored NaNs alone has that label as its mode.
    if (others == 0) return labels.count - 1;
    has_failed.store(true, std::memory_order_relaxed);
    return -1;
  }

  void write_label(SliceOffsets at, int label, uint32_t count, int64_t index) const {
    const Key key = labels.keys[label];
    this->write(at, {this->ignores(key) ? 0 : count, key}, index);
  }
};

template <class Key>
void count_in_rows(const LabelTask<Key>& task) {
  parallel_rows(task.input, /*elements_per_thread=*/16'384, [&](RowReader<Key>& reader) {
    while (const Row<Key> row = reader.next()) {
      uint32_t counts[kMaxLabels] = {};
      task.count(row.bits, row.length, counts);
      const int label = task.winner(counts);
      if (task.has_failed.load(std::memory_order_relaxed)) return;
      task.write_label(row.at, label, counts[label],
                       search(task.input.codec, row.bits, row.length, task.labels.keys[label]));
    }
  });
}

template <class Key>
class PanelCounter {
 public:
  explicit PanelCounter(const LabelTask<Key>& task) : tools_{task} {}

  void run(Panel<Key>& panel) {
    const LabelTask<Key>& task = tools_.task;
    if (task.has_failed.load(std::memory_order_relaxed)) return;
    const int64_t parts = panel.parts();
    seen_.assign(panel.slices() * parts, {});
    panel.read(tools_, [&](int64_t slice, int64_t part, Stretch<Key> stretch, Tools&) {
      stretch.for_each_block(kBlock,
                             [&](Stretch<Key> block) { add(block, seen_[slice * parts + part]); });
    });
    panel.for_slices(tools_, [&](int64_t slice, Tools&) {
      const Seen* seen = &seen_[slice * parts];
      uint32_t counts[kMaxLabels] = {};
      for (int64_t part = 0; part < parts; ++part) {
        for (int label = 0; label < kMaxLabels; ++label) counts[label] += seen[part].counts[label];
      }
      const int label = task.winner(counts);
      if (label < 0) return;
      while (seen->counts[label] == 0) ++seen;
      task.write_label(panel.at(slice), label, counts[label], seen->firsts[label]);
    });
  }

 private:
  // A block is still in cache when it is searched for a new label.
  static constexpr int64_t kBlock = (16 << 10) / sizeof(Key);

  struct Tools {
    const LabelTask<Key>& task;

    explicit Tools(const LabelTask<Key>& task) : task(task) {}
  };

  struct alignas(kCacheLineBytes) Seen {
    uint32_t counts[kMaxLabels];
    uint32_t firsts[kMaxLabels];
  };

  void add(Stretch<Key> block, Seen& seen) const {
    const LabelTask<Key>& task = tools_.task;
    uint32_t counts[kMaxLabels] = {};
    task.count(block.bits, block.count, counts);
    for (int label = 0; label < task.labels.count; ++label) {
      if (seen.counts[label] == 0 && counts[label] != 0) {
        seen.firsts[label] = block.start + search(task.input.codec, block.bits, block.count,
                                                  task.labels.keys[label]);
      }
      seen.counts[label] += counts[label];
    }
  }

  Tools tools_;
  std::vector<Seen> seen_;  // by slice, then by part
};

}  // namespace

template <class Key>
bool mode_by_labels(const ModeTask<Key>& task) {
  LabelTask<Key> labelled(task);
  if (!labelled.labels.find(task.input)) return false;
  rows_fit_in_cache<Key>(task.input.plan) ? count_in_rows(labelled)
                                          : parallel_panels<PanelCounter<Key>>(labelled);
  return !labelled.has_failed;
}

#define THOPS_INSTANTIATE(Key) template bool mode_by_labels(const ModeTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
