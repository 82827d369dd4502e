#include "cpu/primitives/slices/lane_group.h"

#include "cpu/primitives/register_transpose.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// The slice of a lane starts input_of(lane) after `data`. A Unit is one element or a few
// neighbours.
template <class Unit, class T, class InputOf, class Convert>
THOPS_INLINE void transpose_rows(const T* data, int64_t length, int count, InputOf input_of,
                                 Vector<T>* columns, int64_t pitch, Convert convert) {
  constexpr int kCell = kCellLanes<Unit>;
  constexpr int kPerUnit = kCellLanes<T> / kCell;
  const T* after = data + input_of(count - 1) + length * kPerUnit;
  for (int64_t next = 0; next < length; next += kCell) {
    const int64_t start = greater<int64_t>(lesser(next, length - kCell), 0);
    const T* source = data + start * kPerUnit;
    Vector<Unit> cells[kCell];
    load_transposed<Unit>(
        [&](int unit) THOPS_INLINE_LAMBDA {
          return reinterpret_cast<const Unit*>(source + input_of(unit * kPerUnit));
        },
        cells);
    unroll<kCell>([&](auto i) THOPS_INLINE_LAMBDA {
      if (i >= length) return;
      // The next groups usually follow in memory.
      prefetch(after, kPrefetchBytes / 2 + (start + i) * kVectorBytes);
      columns[(start + i) * pitch] = convert(Vector<T>(cells[i]));
    });
  }
}

}  // namespace

template <class T>
LaneGroup<T>::LaneGroup(const SliceMemory<T>& memory, SliceCursor& cursor, int64_t slices_left)
    : memory_(memory), count_(static_cast<int>(lesser<int64_t>(slices_left, kLanes<T>))) {
  constexpr int kAtOnce = kLanes<int64_t>;
  const BatchDim inner = memory.plan.batch[0];
  const Vector<int64_t> input_steps = lane_numbers<int64_t>() * inner.input_stride;
  const Vector<int64_t> output_steps = lane_numbers<int64_t>() * inner.output_stride;
  bool are_adjacent = count_ == kLanes<T> && inner.output_stride == 1;
  int64_t first_output = 0;
  int runs = 0;
  for (int lane = 0, count = count_; lane < count;) {
    const SliceRun run = cursor.next_run(count - lane);
    if (lane == 0) first_output = run.at.output;
    are_adjacent &= run.at.output == first_output + lane;

    // Short runs are many, so those that are evenly spaced leave the cursor at once.
    const bool may_repeat = run.count == inner.size && lane + 2 * run.count <= count;
    const int repeats = may_repeat ? cursor.skip_runs((count - lane) / run.count - 1) : 0;
    const BatchDim outer = repeats == 0 ? BatchDim{} : memory.plan.batch[1];
    are_adjacent &= repeats == 0 || outer.output_stride == run.count;
    farthest_ = greater(farthest_, run.at.input + repeats * outer.input_stride +
                                       (run.count - 1) * inner.input_stride);
    Vector<int64_t> inputs = input_steps + run.at.input;
    Vector<int64_t> outputs = output_steps + run.at.output;
    for (int i = 0; i <= repeats; ++i, lane += run.count) {
      first_lanes_[runs++] = static_cast<uint8_t>(lane);
      store(inputs_ + lane, inputs);
      store(outputs_ + lane, outputs);
      for (int done = kAtOnce; done < run.count; done += kAtOnce) {
        store(inputs_ + lane + done, inputs + done * inner.input_stride);
        store(outputs_ + lane + done, outputs + done * inner.output_stride);
      }
      inputs += outer.input_stride;
      outputs += outer.output_stride;
    }
  }
  runs_ = runs;
  has_adjacent_outputs_ = are_adjacent;
  for (int lane = count_; lane < kLanes<T>; ++lane) inputs_[lane] = inputs_[0];
}

template <class T>
void LaneGroup<T>::read(Vector<T>* columns, int64_t pitch) const {
  read(columns, pitch, [](Vector<T> bits) THOPS_INLINE_LAMBDA { return bits; });
}

template <class T>
void LaneGroup<T>::read_keys(KeyCodec<T> codec, Vector<T>* keys) const {
  read(keys, 1, [=](Vector<T> bits) THOPS_INLINE_LAMBDA { return codec.encode(bits); });
}

template <class T>
template <class Convert>
void LaneGroup<T>::read(Vector<T>* columns, int64_t pitch, Convert convert) const {
  const SlicePlan& plan = memory_.plan;
  const int64_t room = memory_.extent - farthest_ - (plan.length - 1) * plan.stride;
  const bool are_neighbours = plan.batch[0].input_stride == 1;
  if (are_neighbours && runs_ == 1 && (room >= kLanes<T> || count_ == kLanes<T>))
    return read_run(columns, pitch, convert);
  if (room >= kCellLanes<T> || plan.length * plan.stride >= kCellLanes<T>) {
    if (plan.stride == 1) return read_transposed<T>(columns, pitch, convert);
    // A few neighbours that fill the gaps between each other's elements move as one wider element.
    if (are_neighbours && plan.batch[0].size == plan.stride && runs_ * plan.stride == count_ &&
        read_runs_as_units(columns, pitch, convert))
      return;
  }
  are_neighbours&& room >= kLanes<T> ? read_runs(columns, pitch) : read_one_by_one(columns, pitch);
  for (int64_t i = 0; i < plan.length; ++i) columns[i * pitch] = convert(columns[i * pitch]);
}

// Returns false if no integer has the size of a run.
template <class T>
template <class Convert>
bool LaneGroup<T>::read_runs_as_units(Vector<T>* columns, int64_t pitch, Convert convert) const {
  const int64_t bytes = memory_.plan.stride * sizeof(T);
  if constexpr (sizeof(T) < 2) {
    if (bytes == 2) read_transposed<int16_t>(columns, pitch, convert);
  }
  if constexpr (sizeof(T) < 4) {
    if (bytes == 4) read_transposed<int32_t>(columns, pitch, convert);
  }
  if constexpr (sizeof(T) < 8) {
    if (bytes == 8) read_transposed<int64_t>(columns, pitch, convert);
  }
  return bytes == 2 || bytes == 4 || bytes == 8;
}

template <class T>
template <class Convert>
void LaneGroup<T>::read_run(Vector<T>* columns, int64_t pitch, Convert convert) const {
  const int64_t length = memory_.plan.length;
  const int64_t stride = memory_.plan.stride;
  // Hardware prefetchers do not follow strides that cross pages. The more rows there are, the
  // longer each has before its turn comes again.
  const int ahead = kCacheLineBytes * (length < 32 ? 8 : 2);
  const T* source = memory_.data + inputs_[0];
  for (int64_t i = 0; i < length; ++i) {
    prefetch(source + i * stride, ahead);
    columns[i * pitch] = convert(load(source + i * stride));
  }
}

// Each run is loaded as a whole vector or cell. The next run then overwrites the lanes past its
// end.
template <class T>
void LaneGroup<T>::read_runs(Vector<T>* columns, int64_t pitch) const {
  const int64_t length = memory_.plan.length;
  const int64_t stride = memory_.plan.stride;
  const int runs = runs_;
  const T* sources[kLanes<T>];
  int first_lanes[kLanes<T>];
  for (int run = 0; run < runs; ++run) {
    first_lanes[run] = first_lanes_[run];
    sources[run] = memory_.data + inputs_[first_lanes[run]];
  }
  const auto copy = [&]<int Bytes>() THOPS_INLINE_LAMBDA {
    const T* after = sources[runs - 1] + length * stride;
    for (int64_t i = 0; i < length; ++i) {
      prefetch(after, kPrefetchBytes / 2 + i * kVectorBytes);
      T* target = reinterpret_cast<T*>(columns + i * pitch);
      if (count_ < kLanes<T>) columns[i * pitch] = Vector<T>{};
      for (int run = 0; run < runs; ++run)
        store(target + first_lanes[run], load<T, Bytes>(sources[run] + i * stride));
    }
  };
  // Most stores of a whole vector would straddle two lines.
  memory_.plan.batch[0].size <= kCellLanes<T> ? copy.template operator()<16>()
                                              : copy.template operator()<kVectorBytes>();
}

template <class T>
template <class Unit, class Convert>
void LaneGroup<T>::read_transposed(Vector<T>* columns, int64_t pitch, Convert convert) const {
  transpose_rows<Unit>(
      memory_.data, memory_.plan.length, count_,
      [&](int lane) THOPS_INLINE_LAMBDA { return inputs_[lane]; }, columns, pitch, convert);
}

template <class T>
void LaneGroup<T>::read_one_by_one(Vector<T>* columns, int64_t pitch) const {
  const SlicePlan& plan = memory_.plan;
  for (int64_t i = 0; i < plan.length; ++i) {
    const T* source = memory_.data + i * plan.stride;
    columns[i * pitch] = Vector<T>{};
    T* target = reinterpret_cast<T*>(columns + i * pitch);
    for (int lane = 0; lane < count_; ++lane) target[lane] = source[inputs_[lane]];
  }
}

template <class T>
void read_lane_groups(const SliceMemory<T>& memory, int64_t first, int count, Vector<T>* columns,
                      int64_t pitch) {
  const SlicePlan& plan = memory.plan;
  int done = 0;
  // The rows of a matrix need no table of offsets, which would cost as much as a short row.
  if (plan.stride == 1 && plan.batch_dims == 1) {
    const int64_t step = plan.batch[0].input_stride;
    const int64_t reach = (kLanes<T> - 1) * step + greater<int64_t>(plan.length, kCellLanes<T>);
    for (; done + kLanes<T> <= count && (first + done) * step + reach <= memory.extent;
         done += kLanes<T>) {
      transpose_rows<T>(
          memory.data + (first + done) * step, plan.length, kLanes<T>,
          [=](int lane) THOPS_INLINE_LAMBDA { return lane * step; }, columns++, pitch,
          [](Vector<T> bits) THOPS_INLINE_LAMBDA { return bits; });
    }
  }
  for (SliceCursor cursor(plan, first + done); done < count; done += kLanes<T>)
    LaneGroup<T>(memory, cursor, count - done).read(columns++, pitch);
}

#define THOPS_INSTANTIATE(T)   \
  template class LaneGroup<T>; \
  template void read_lane_groups(const SliceMemory<T>&, int64_t, int, Vector<T>*, int64_t);
THOPS_FOR_EACH_KEY_TYPE(THOPS_INSTANTIATE)

}  // namespace thops::cpu::THOPS_ISA
