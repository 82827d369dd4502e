#include <vector>

#include "cpu/selection/candidates.h"
#include "cpu/selection/sample.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Key>
class PanelTopK {
 public:
  explicit PanelTopK(const TopKTask<Key>& task) : task_(task), tools_(task) {}

  void run(Panel<Key>& panel) {
    const int64_t parts = panel.parts();
    candidates_.resize(panel.slices() * parts);
    // A slice whose guess was too low is read again with none.
    for (bool guesses = true; panel.has_open_slices(); guesses = false) {
      panel.for_slices(tools_, [&](int64_t slice, Tools& tools) {
        const Key guess = guesses ? guess_bound(panel, slice, tools) : kMaxKey<Key>;
        for (int64_t part = 0; part < parts; ++part) {
          candidates_[slice * parts + part].reset(guess);
          candidates_[slice * parts + part].expect(task_.k / (part == 0 ? 1 : parts));
        }
      });
      panel.read(tools_, [&](int64_t slice, int64_t part, Stretch<Key> stretch, Tools& tools) {
        candidates_[slice * parts + part].add(stretch, tools);
      });
      panel.for_slices(tools_, [&](int64_t slice, Tools& tools) {
        Candidates<Key>* all = &candidates_[slice * parts];
        for (int64_t part = 1; part < parts; ++part) all->append(all[part]);
        if (all->count() < task_.k) return;
        all->write(panel.at(slice), tools);
        panel.close(slice);
      });
    }
  }

 private:
  using Tools = typename Candidates<Key>::Tools;

  // Without a guess, each part takes in several times k before its bound is any good.
  Key guess_bound(const Panel<Key>& panel, int64_t slice, Tools& tools) const {
    const int64_t length = task_.input.plan.length;
    const int64_t samples = sample_size(length);
    const int64_t rank = rank_in_sample(task_.k - 1, length, samples, kSampleMargin);
    const bool needs_none = task_.input.plan.stride == 1 && panel.parts() == 1;
    if (needs_none || rank >= samples || rank * length / samples > 4 * panel.parts() * task_.k)
      return kMaxKey<Key>;
    Key* keys = tools.selector.make_room(samples);
    panel.sample(slice, samples, keys);
    const KeyCodec<Key> codec = task_.input.codec;
    for (int64_t i = 0; i < samples; ++i) keys[i] = codec.encode(keys[i]);
    return tools.selector.key_at(rank);
  }

  const TopKTask<Key>& task_;
  Tools tools_;
  std::vector<Candidates<Key>> candidates_;  // by slice, then by part
};

}  // namespace

template <class Key>
void topk_by_rows(const TopKTask<Key>& task) {
  parallel_rows(task.input, /*elements_per_thread=*/8192, [&](RowReader<Key>& reader) {
    typename Candidates<Key>::Tools tools(task);
    Candidates<Key> candidates;
    while (const Row<Key> row = reader.next()) {
      candidates.reset();
      candidates.add({row.bits, 0, row.length}, tools);
      candidates.write(row.at, tools);
    }
  });
}

template <class Key>
void topk_by_panels(const TopKTask<Key>& task) {
  parallel_panels<PanelTopK<Key>>(task);
}

#define THOPS_INSTANTIATE(Key)                      \
  template void topk_by_rows(const TopKTask<Key>&); \
  template void topk_by_panels(const TopKTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
