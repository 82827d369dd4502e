#include "cuda/mode/strategies.h"
#include "cuda/primitives/labels.cuh"
#include "cuda/primitives/slices/seats.cuh"
#include "cuda/runtime/gate.cuh"

namespace thops::cuda {
namespace {

// Labels are counted a group at a time. With more groups than this, a table would be faster.
constexpr int kLogGroupSize = 3;
template <class Key>
constexpr int kMaxGroups = sizeof(Key) == 1 ? 8 : 20;

// The labels of a seat as bit planes. The elements that have a label are then one instruction away,
// and their count another.
template <class Key>
class LabelPlanes {
  static constexpr int kWords = Seats<Key>::kMaxWords;
  static constexpr int kBits = BitPlanes<int8_t>::kCount;

 public:
  __device__ __forceinline__ LabelPlanes(const Seats<Key>& seats, const KeyedSlices<Key>& input,
                                         const Labeler<Key>& labeler)
      : team_(seats.team) {
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      planes_[w] = {};
      all_[w] = seats.present(w, input.length());
      if (!seats.has_word(w)) continue;
      const uint4* packs = seats.seat() + w * BitPlanes<Key>::kPacks;
      if constexpr (sizeof(Key) == 1) {
        planes_[w].load(packs, input.codec);
      } else {
        uint32_t words[kBits];
        labeler.with_function([&](auto label_of) { pack_labels(packs, label_of, words); });
        planes_[w].transpose(words);
      }
    }
  }

  // The count above the inverted label, or 0 if there are too many groups or a stray may win.
  __device__ __forceinline__ uint32_t best_score() const {
    uint32_t left[kWords];
    uint32_t strays = 0;
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      left[w] = all_[w];
      if constexpr (Labeler<Key>::kHasStrays) left[w] &= ~matching(w, Labeler<Key>::kStray, 0);
      strays += __popc(all_[w] ^ left[w]);
    }
    uint32_t best = 0;
#pragma unroll 1
    for (int groups = 0;; ++groups) {
      const uint32_t own = first_group(left);
      if (!team_.any_neighbour(own != kLabels)) break;
      if (groups == kMaxGroups<Key>) return 0;
      best = greater(best, best_in_group(team_.min(own), left));
    }
    if (!Labeler<Key>::kHasStrays || !team_.any_neighbour(strays != 0)) return best;
    return team_.sum(strays) < best / kLabels ? best : 0;
  }

  // In this thread's seat, or INT32_MAX / 2.
  __device__ __forceinline__ int first_with(uint32_t label) const {
    int first = INT32_MAX / 2;
#pragma unroll
    for (int w = kWords - 1; w >= 0; --w) {
      if (const uint32_t found = all_[w] & matching(w, label, 0))
        first = w * kKeysPerPlane + __ffs(found) - 1;
    }
    return first;
  }

 private:
  template <class LabelOf>
  __device__ __forceinline__ static void pack_labels(const uint4* packs, LabelOf label_of,
                                                     uint32_t (&words)[kBits]) {
    uint4 pack;
#pragma unroll
    for (int i = 0; i < kKeysPerPlane; ++i) {
      if (i % kPerPack<Key> == 0) pack = packs[i / kPerPack<Key>];
      const uint32_t label = label_of(element_of<Key>(pack, i % kPerPack<Key>));
      words[i / 4] = i % 4 == 0 ? label : words[i / 4] + (label << i % 4 * 8);
    }
  }

  // The elements whose labels agree with this one in the bits from `first` to before `end`.
  __device__ __forceinline__ uint32_t matching(int w, uint32_t label, int first,
                                               int end = kBits) const {
    uint32_t found = ~0U;
#pragma unroll
    for (int j = first; j < end; ++j) found &= planes_[w].plane[j] ^ ((label >> j & 1) - 1);
    return found;
  }

  // The lowest label in the group of some element that is left, or kLabels.
  __device__ __forceinline__ uint32_t first_group(const uint32_t (&left)[kWords]) const {
    uint32_t any = 0;
    uint32_t found[kBits] = {};
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      const uint32_t element = any != 0 ? 0 : left[w] & -left[w];
      any |= element;
#pragma unroll
      for (int j = kLogGroupSize; j < kBits; ++j) found[j] |= planes_[w].plane[j] & element;
    }
    uint32_t label = any != 0 ? 0 : kLabels;
#pragma unroll
    for (int j = kLogGroupSize; j < kBits; ++j) add_if_below(label, 1U << j, 0, found[j]);
    return label;
  }

  // Takes the group out of what is left. Two counts share each sum.
  __device__ __forceinline__ uint32_t best_in_group(uint32_t lowest,
                                                    uint32_t (&left)[kWords]) const {
    uint32_t members[kWords];
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      members[w] = left[w] & matching(w, lowest, kLogGroupSize);
      left[w] ^= members[w];
    }
    uint32_t best = 0;
#pragma unroll
    for (uint32_t label = 0; label < 1 << kLogGroupSize; label += 2) {
      uint32_t counts = 0;
#pragma unroll
      for (int w = 0; w < kWords; ++w) {
        const uint32_t pair = members[w] & matching(w, label, 1, kLogGroupSize);
        counts += __popc(pair & ~planes_[w].plane[0]) + (__popc(pair & planes_[w].plane[0]) << 16);
      }
      counts = team_.sum_in_turn(counts, label / 2 % 2);
      best = greater(best, (counts & 0xffff) * kLabels + (kLabels - 1 - label));
      best = greater(best, (counts >> 16) * kLabels + (kLabels - 2 - label));
    }
    return lowest == kLabels ? 0 : best - lowest;
  }

  Team team_;
  uint32_t all_[kWords];
  BitPlanes<int8_t> planes_[kWords];
};

template <class Key>
__global__ void __launch_bounds__(max_seated_threads(sizeof(Key)))
    mode_of_labels(Gate gate, const __grid_constant__ ModeTask<Key> task, Labeler<Key> labeler,
                   const __grid_constant__ SeatShape shape, uint32_t* gave_up) {
  gate.for_each_block([&](uint32_t block) {
    Seats<Key> seats(task.input.plan, shape, block);
    seats.load(task.input);
    const LabelPlanes<Key> planes(seats, task.input, labeler);
    const uint32_t score = planes.best_score();
    const int place = seats.team.min(seats.first_place() + planes.first_with(~score % kLabels));
    if (seats.team.rank != 0 || !seats.is_real) return;
    if (score == 0) {
      *gave_up = 1;
    } else {
      const Key key = task.input.codec.encode(seats.bits_at(place));
      task.write(seats.at, {score / kLabels, key}, place - seats.lead);
    }
  });
}

// Gives up from the start if a sample of some slices looks hopeless.
template <class Key>
__global__ void __launch_bounds__(kLabels)
    judge_sample(const __grid_constant__ KeyedSlices<Key> input, Labeler<Key> labeler,
                 uint32_t* gave_up) {
  const SliceOffsets at =
      input.plan.locate(input.plan.slices * (threadIdx.x / kWarpSize) / (kLabels / kWarpSize));
  const Key bits =
      input.data[at.input + sample_position(threadIdx.x, input.plan.length) * input.plan.stride];
  uint32_t label = 0;
  labeler.with_function([&](auto label_of) { label = label_of(bits); });
  const Team warp(kWarpSize, threadIdx.x / kWarpSize);
  const uint32_t groups =
      warp.reduce(1U << (label >> kLogGroupSize), [](uint32_t a, uint32_t b) { return a | b; });
  const bool has_strays =
      warp.sum<uint32_t>(labeler.kHasStrays && label == labeler.kStray) > kWarpSize / 2;
  const bool is_hopeless = __syncthreads_or(has_strays || __popc(groups) > kMaxGroups<Key>);
  if (threadIdx.x == 0) *gave_up = is_hopeless;
}

}  // namespace

template <class Key>
const uint32_t* mode_by_labels(Context& context, const ModeTask<Key>& task,
                               const SeatShape& shape) {
  auto* gave_up = context.scratch<uint32_t>(1);
  const Labeler<Key> labeler(task.input.codec);
  launch(context, judge_sample<Key>, {1, kLabels}, task.input, labeler, gave_up);
  launch_if</*OpensIfRaised=*/false>(context, gave_up, mode_of_labels<Key>,
                                     grid_of(shape, task.input.plan), task, labeler, shape,
                                     gave_up);
  return gave_up;
}

#define THOPS_INSTANTIATE(Key) \
  template const uint32_t* mode_by_labels(Context&, const ModeTask<Key>&, const SeatShape&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cuda
