#include <algorithm>

#include "cpu/primitives/narrow.h"
#include "cpu/primitives/slices/lane_sorter.h"
#include "cpu/primitives/widen.h"
#include "cpu/selection/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// The numbers that keys stand for.
template <class Key>
THOPS_INLINE void to_doubles(const SelectTask<Key>& task, Vector<Key> keys, double* numbers) {
  alignas(64) Key bits[kLanes<Key>];
  store(bits, decode_lanes(task.input.codec, keys));
  const auto widen = [&]<class Element>(Element) THOPS_INLINE_LAMBDA {
    for (int i = 0; i < kLanes<Key>; i += kLanes<double>)
      store(numbers + i, load_widened<double>(reinterpret_cast<const Element*>(bits) + i));
  };
  if constexpr (sizeof(Key) == 2) {
    if (task.dtype == DType::Float16) return widen(Float16{});
    if (task.dtype == DType::BFloat16) return widen(BFloat16{});
  } else if constexpr (sizeof(Key) > 2) {
    if (is_floating(task.dtype))
      return widen(std::conditional_t<sizeof(Key) == 4, float, double>{});
  }
  if (is_unsigned(task.dtype)) {
    for (int i = 0; i < kLanes<Key>; ++i) numbers[i] = static_cast<Ordinal<Key>>(bits[i]);
  } else {
    for (int i = 0; i < kLanes<Key>; ++i) numbers[i] = static_cast<double>(bits[i]);
  }
}

// SelectTask::write for a quantile's value, in every lane. The lanes' weights are in `weights`.
template <class Key>
void write_quantiles(const SelectTask<Key>& task, const LaneGroup<Key>& group, int64_t place,
                     Vector<Key> keys, Vector<Key> next_keys, const double* weights) {
  alignas(64) double values[kLanes<Key>];
  alignas(64) double highs[kLanes<Key>];
  to_doubles(task, keys, values);
  to_doubles(task, next_keys, highs);
  for (int i = 0; i < kLanes<Key>; i += kLanes<double>) {
    const Vector<double> low = load(values + i);
    const Vector<double> high = load(highs + i);
    const Vector<double> weight = load(weights + i);
    const Vector<double> gap = high - low;
    const Vector<double> near = weight < 0.5 ? low + weight * gap : high - (1 - weight) * gap;
    const Vector<double> far = low * (1 - weight) + high * weight;
    store(values + i, low == high ? low : gap == INFINITY ? far : near);
  }
  if (sizeof(Key) == 8 || !is_floating(task.dtype))
    return group.write(static_cast<double*>(task.values) + place, values);
  if constexpr (sizeof(Key) == 4) group.write(static_cast<float*>(task.values) + place, values);
  if constexpr (sizeof(Key) == 2) {
    alignas(64) float floats[kLanes<Key>];
    alignas(64) Key halves[kLanes<Key>];
    for (int i = 0; i < kLanes<Key>; ++i) floats[i] = static_cast<float>(values[i]);
    for (int i = 0; i < kLanes<Key>; i += kLanes<float>) {
      task.dtype == DType::Float16
          ? store_rounded(reinterpret_cast<Float16*>(halves + i), load(floats + i))
          : store_rounded(reinterpret_cast<BFloat16*>(halves + i), load(floats + i));
    }
    group.write(static_cast<Key*>(task.values) + place, halves);
  }
}

template <class Key>
void select_in_group(const SelectTask<Key>& task, const LaneGroup<Key>& group,
                     LaneSorter<Key>& sorter) {
  const Vector<Key>* sorted = sorter.sort(group);
  Vector<Key> nans{};
  for (int64_t i = task.input.plan.length - 1;
       task.counts_nans() && i >= 0 && any_lane(sorted[i] == kMaxKey<Key>); --i) {
    nans -= sorted[i] == kMaxKey<Key>;
  }
  const uint64_t lanes_with_nans = lanes_less(Vector<Key>{}, nans) & first_bits(group.count());

  for (int64_t number = 0; number < task.targets(); ++number) {
    const Target usual = task.target(number, 0);
    Vector<Key> keys = sorted[usual.rank];
    Vector<Key> next_keys = sorted[usual.next_rank()];
    alignas(64) double weights[kLanes<Key>];
    if (task.rule == RankRule::Quantiles) std::fill_n(weights, kLanes<Key>, usual.weight);
    if (lanes_with_nans != 0) {
      alignas(64) Key lanes[2][kLanes<Key>];
      store(lanes[0], keys);
      store(lanes[1], next_keys);
      for_each_bit(lanes_with_nans, [&](int lane) THOPS_INLINE_LAMBDA {
        const Target target = task.target(number, nans[lane]);
        lanes[0][lane] = sorted[target.rank][lane];
        lanes[1][lane] = sorted[target.next_rank()][lane];
        weights[lane] = target.weight;
      });
      keys = load(lanes[0]);
      next_keys = load(lanes[1]);
    }

    const int64_t place = number * task.input.plan.slices;
    if (task.indices == nullptr) {
      write_quantiles(task, group, place, keys, next_keys, weights);
      continue;
    }
    const auto indices = sorter.first_index_of(keys);
    if (task.rule != RankRule::Quantiles) {
      group.write_vector(static_cast<Key*>(task.values),
                         group.bits_at(task.input.codec, indices, keys));
      group.write_vector(task.indices, indices);
      continue;
    }
    const auto next_indices = sorter.first_index_of(next_keys);
    for (int lane = 0; lane < group.count(); ++lane) {
      task.write(group.at(lane), number, nans[lane] == 0 ? usual : task.target(number, nans[lane]),
                 {keys[lane], static_cast<uint32_t>(indices[lane])},
                 {next_keys[lane], static_cast<uint32_t>(next_indices[lane])});
    }
  }
}

}  // namespace

template <class Key>
void select_by_lanes(const SelectTask<Key>& task) {
  const SliceMemory<Key> memory(task.input);
  parallel_lane_groups(memory, task.targets(), [&](auto for_each_group) {
    // A copy, which the compiler can see that the results do not overwrite
    const SelectTask<Key> mine = task;
    LaneSorter<Key> sorter(task.input);
    for_each_group([&](const LaneGroup<Key>& group) { select_in_group(mine, group, sorter); });
  });
}

#define THOPS_INSTANTIATE(Key) template void select_by_lanes(const SelectTask<Key>&);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
