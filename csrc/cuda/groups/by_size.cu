// Ranks and modes. A thread sorts a small group's column in its registers, and lists the other
// groups by size. A block searches one of those, and all blocks together search the largest.
#include <utility>

#include "core/primitives/sorting_network.h"
#include "cuda/groups/long_search.cuh"
#include "cuda/groups/strategies.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kLargestInThread = 32;
constexpr int kClasses = 4;

struct Selection {
  SizeClass classes[kClasses];
  int64_t lanes;  // the threads that share the columns of a small group
};

template <int Size, class Key>
__device__ __forceinline__ void select_in_registers(const GroupSelectTask<Key>& task,
                                                    const KeyCodec<WideKey<Key>>& codec,
                                                    SliceOffsets at, Extent group,
                                                    const uint32_t (&rows)[Size]) {
  const ColumnAddresses column(task.rows, sizeof(Key), at.input);
  // Narrow keys lie at the top of a register, where they need no extension after each step.
  using Wide = WideKey<Key>;
  constexpr int kShift = sizeof(Key) == 2 ? 16 : 0;
  Wide keys[Size];
#pragma unroll
  for (int i = 0; i < Size; ++i) keys[i] = load_global<Key>(column[rows[i]]);
  Wide largest = kMinKey<Wide>;
#pragma unroll
  for (int i = 0; i < Size; ++i) {
    const Wide key = sizeof(Key) == 1 ? task.select.input.codec.encode(static_cast<Key>(keys[i]))
                                      : codec.encode(keys[i] << kShift);
    largest = greater(largest, key);
    keys[i] = i < group.size ? key : kMaxKey<Wide>;
  }
  // One NaN decides a rank as well as many do.
  const uint32_t nans = task.select.counts_nans() && largest == kMaxKey<Wide>;
  sort_registers(keys);
  uint32_t mode_rank = 0;
  if (task.finds_modes) {
    uint32_t longest = 0;
    uint32_t run = 0;
#pragma unroll
    for (int i = 1; i < Size; ++i) {
      run = keys[i] == keys[i - 1] && i < group.size ? run + 1 : 0;
      if (run > longest) longest = run, mode_rank = i;
    }
  }
  const auto at_rank = [&](uint32_t rank) {
    Wide key = keys[0];
#pragma unroll
    for (int i = 1; i < Size; ++i) key = i == rank ? keys[i] : key;
    return task.search(at, group, static_cast<Key>(key >> kShift));
  };
#pragma unroll 1
  for (int64_t number = 0; number < task.select.targets(); ++number) {
    const Target target =
        task.finds_modes ? Target{mode_rank} : task.select.target(number, nans, group.size);
    const Found<Key> found = at_rank(target.rank);
    task.select.write(at, number, target, found,
                      target.weight > 0 ? at_rank(target.next_rank()) : found);
  }
}

// In `columns` columns that lie `step` apart.
template <int Size, class Key>
__device__ __forceinline__ void select_in_columns(const GroupSelectTask<Key>& task,
                                                  const KeyCodec<WideKey<Key>>& codec,
                                                  SliceOffsets at, Extent group, int columns,
                                                  int64_t step) {
#pragma unroll 1
  for (int i = 0; i < columns; ++i, at.input += step, at.output += step) {
    // Keeping the rows of a larger group from one column to the next takes too many registers.
    if (Size > 12) make_opaque(group.begin), make_opaque(group.size);
    uint32_t rows[Size];
    read_order(
        task.rows, [&](uint32_t i) { return group.begin + lesser(i, group.size - 1); }, rows);
    select_in_registers(task, codec, at, group, rows);
  }
}

template <class Key>
__global__ void __launch_bounds__(kThreads)
    select_in_small(const __grid_constant__ GroupSelectTask<Key> task,
                    const __grid_constant__ Selection selection,
                    const __grid_constant__ KeyCodec<WideKey<Key>> codec) {
  const GroupedRows& rows = task.rows;
  const int64_t result = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t line = quotient(result, selection.lanes);
  const int64_t outer = quotient(line, rows.count);
  const int64_t number = line - outer * rows.count;
  const int64_t inner = result - line * selection.lanes;
  const bool is_real = outer < rows.outers;
  const Extent group = is_real ? rows.extent_of(number) : Extent{};
  const bool leads = outer == 0 && inner == 0;
  if (leads) check_offsets(rows, number);
  if (__any_sync(kAllLanes, leads && group.size > kLargestInThread)) {
#pragma unroll 1
    for (int i = 0; i < kClasses; ++i) {
      const SizeClass& own = selection.classes[i];
      const bool is_in =
          leads && group.size > own.above && (group.size <= own.largest || i == kClasses - 1);
      own.list.add(number, is_in ? group.parts(own.largest) : 0);
    }
  }
  const bool is_small = group.size <= kLargestInThread;
  const uint32_t largest = Team(ceil_log2(kWarpSize)).max(is_small ? group.size : 0);
  if (!is_real || !is_small) return;
  const SliceOffsets at = rows.locate(outer, number, inner);
  const int64_t step = selection.lanes;
  const int columns = static_cast<int>(quotient(rows.inners - 1 - inner, step)) + 1;
  if (group.size == 0) {
#pragma unroll 1
    for (int i = 0; i < columns; ++i) {
      for (int64_t target = 0; target < task.select.targets(); ++target)
        task.write_empty({at.input, at.output + i * step}, target);
    }
  } else if (largest <= 6) {
    select_in_columns<6>(task, codec, at, group, columns, step);
  } else if (largest <= 11) {
    select_in_columns<11>(task, codec, at, group, columns, step);
  } else if (largest <= 19) {
    select_in_columns<19>(task, codec, at, group, columns, step);
  } else {
    select_in_columns<kLargestInThread>(task, codec, at, group, columns, step);
  }
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    select_in_blocks(const __grid_constant__ GroupSelectTask<Key> task, SizeClass sizes) {
  constexpr int kKeyBits = 8 * sizeof(Key);
  __shared__ Search<Key> searches[kWarpSize];
  uint32_t* const counts = SharedArena().take<uint32_t>(0);
#pragma unroll 1
  for (int64_t item = blockIdx.x; item < *sizes.list.size * sizes.tiles; item += gridDim.x) {
    const int64_t place = quotient(item, sizes.tiles);
    const GroupSearch<Key> block(task, sizes.log_columns, item - place * sizes.tiles,
                                 sizes.list.parts[place].group);
    const Extent group = block.group();
    Search<Key>& search = searches[block.column()];
#pragma unroll 1
    for (int64_t target = 0; target < task.select.targets(); ++target) {
      if (block.member() == 0) search = Search<Key>::fresh(task.finds_modes);
      int known = task.finds_modes ? kKeyBits : 0;
      if (task.finds_modes) {
        const CountTable<Key> table(lesser(4 * group.size, sizes.slots >> sizes.log_columns),
                                    sizes.log_columns, sizes.salt);
        Leader<Key> leader;
        block.for_each(group, [&](Ordinal<Key> key, uint32_t, bool is_real) {
          if (is_real) leader.consider(table.add(key, 1));
        });
        leader.elect(sizes.log_columns, search);
      }
      while (known < kKeyBits) {
        const int bits = lesser(sizes.digit_bits, kKeyBits - known);
        block.count_digits(group, search, known, bits, counts);
        block.choose_digit(target, search, known, bits, counts);
        known += bits;
        if (__syncthreads_and(search.ties == 1)) break;
      }
      const bool locates = !task.finds_modes || task.needs_row(key_at_ordinal<Key>(search.key));
      if (__syncthreads_or(locates)) {
        Ordinal<Key> key = 0;
        const bool has_met = locates && block.locate(group, search, known, key);
        __syncthreads();
        if (has_met && known < kKeyBits) search.key = key;
        if (block.needs_next_row()) block.locate_next(group, search);
      }
      __syncthreads();
      block.write(target, search);
      __syncthreads();
    }
  }
}

template <class Key, bool FindsModes>
__global__ void __launch_bounds__(kLongThreads, 2)
    select_in_long(const __grid_constant__ GroupSelectTask<Key> task,
                   const __grid_constant__ SizeClass sizes,
                   const __grid_constant__ Shared<Key> shared) {
  LongSearch<Key, FindsModes>(task, sizes, shared).run();
}

template <class Key>
int64_t shared_bytes_of(const GroupSelectTask<Key>& task, const SizeClass& sizes) {
  return task.finds_modes
             ? CountTable<Key>::bytes_for(sizes.slots)
             : shared_bytes_for<uint32_t>(((1 << sizes.digit_bits) + 1) << sizes.log_columns);
}

// The columns of the largest groups that can be dealt at once, with 19 bytes of scratch memory for
// each row and 4% of the input.
template <class Key>
int64_t columns_to_deal(const GroupedRows& rows) {
  return static_cast<int64_t>((19 + 0.04 * sizeof(Key) * rows.outers * rows.inners) /
                              PileMemory<Key>::kBytesPerKey);
}

template <class Key>
void plan_ranks(const GroupedRows& rows, SizeClass (&classes)[kClasses]) {
  const int log_columns = lesser(ceil_log2(rows.inners), ceil_log2(kWarpSize));
  const uint32_t in_warp = greater(2048 >> log_columns, 64);
  // The counts of a larger group take a thirty-second of its size, at most.
  const uint32_t in_block = (32 << 10) / sizeof(Key);
  const uint32_t sizes[] = {in_warp, lesser(8 * in_warp, in_block), in_block,
                            lesser(in_block, (1U << 16) >> log_columns)};
  const int threads[] = {kWarpSize, 128, kMaxBlockThreads, kLongThreads};
  for (int i = 0; i < kClasses; ++i) {
    classes[i] = {.largest = sizes[i],
                  .threads = threads[i],
                  .log_columns = log_columns,
                  .digit_bits = i < 2 && log_columns > 2 ? 5 + i : kDigitBits};
  }
}

// The longer a group, the fewer of its columns have room in a block's tables.
template <class Key>
void plan_modes(const Context& context, const GroupedRows& rows, SizeClass (&classes)[kClasses]) {
  const int64_t most_slots = CountTable<Key>::slots_in(dynamic_shared_limit(context));
  const int log_inners = ceil_log2(rows.inners);
  const int most_log_columns[] = {4, 3, 2};
  const int threads[] = {log_inners < 2 ? kWarpSize : 128, log_inners < 2 ? 256 : 512,
                         kMaxBlockThreads};
  for (int i = 0; i < kClasses - 1; ++i) {
    const int log_columns = lesser(log_inners, most_log_columns[i]);
    const int64_t slots = i == 2 ? most_slots : lesser<int64_t>(most_slots, 24 * threads[i]);
    classes[i] = {.largest = static_cast<uint32_t>(slots * (i == 2 ? 6 : 5) / 10 >> log_columns),
                  .threads = threads[i],
                  .log_columns = log_columns,
                  .slots = static_cast<uint32_t>(slots)};
  }
  const int log_columns = std::min({log_inners, 3, ceil_log2(columns_to_deal<Key>(rows) + 1) - 1});
  classes[kClasses - 1] = {
      .largest = static_cast<uint32_t>(Piles<Key>::kKeysInPart >> log_columns),
      .threads = kLongThreads,
      .log_columns = log_columns,
      .slots = static_cast<uint32_t>(lesser<int64_t>(most_slots, 3 * Piles<Key>::kKeysInPile))};
}

template <class Key>
Selection plan_selection(Context& context, const GroupSelectTask<Key>& task) {
  const GroupedRows& rows = task.rows;
  Selection selection{};
  // A thread that takes several columns waits only once for the offsets and the order.
  selection.lanes =
      rows.inners <= kWarpSize ? rows.inners : ceil_div(rows.inners, 4 * kWarpSize) * kWarpSize;
  task.finds_modes ? plan_modes<Key>(context, rows, selection.classes)
                   : plan_ranks<Key>(rows, selection.classes);
  int64_t total = 0;
  uint32_t above = kLargestInThread;
  for (SizeClass& own : selection.classes) {
    own.above = above;
    own.tiles = rows.outers * ceil_div(rows.inners, 1 << own.log_columns);
    own.salt = process_salt();
    total += own.list.capacity = static_cast<uint32_t>(
        &own == selection.classes + kClasses - 1
            ? PartList::capacity_for(rows.length, above, own.largest)
            : (own.largest <= above ? 0 : lesser(rows.length / (above + 1), rows.count)));
    above = greater(above, own.largest);
  }
  if (total == 0) return selection;
  auto* zeros = zeroed_scratch<uint32_t>(context, kClasses);
  auto* parts = context.scratch<GroupPart>(total);
  for (SizeClass& own : selection.classes) {
    own.list.size = zeros++;
    own.list.parts = std::exchange(parts, parts + own.list.capacity);
  }
  return selection;
}

template <class Key>
Shared<Key> shared_for(Context& context, const GroupSelectTask<Key>& task, const SizeClass& sizes) {
  const int64_t searches = sizes.list.capacity * sizes.tiles << sizes.log_columns;
  Shared<Key> shared{.searches = context.scratch<Search<Key>>(searches)};
  if (task.finds_modes) {
    shared.leaders = zeroed_scratch<Leader<Key>>(context, searches);
    const int64_t tiles = lesser(sizes.tiles, columns_to_deal<Key>(task.rows) >> sizes.log_columns);
    const int64_t keys = task.rows.length * tiles << sizes.log_columns;
    shared.piles = {context.scratch<Key>(keys), context.scratch<uint8_t>(keys),
                    context.scratch<uint16_t>(keys / PileMemory<Key>::kKeysPerEnd), tiles};
  } else {
    shared.counts = zeroed_scratch<uint32_t>(
        context, task.rows.length / sizes.above * sizes.tiles << (kDigitBits + sizes.log_columns));
  }
  return shared;
}

template <class Key>
void select_with(Context& context, const GroupSelectTask<Key>& task) {
  const Selection selection = plan_selection(context, task);
  launch(context, select_in_small<Key>,
         {ceil_div(task.rows.outers * task.rows.count * selection.lanes, kThreads), kThreads}, task,
         selection, KeyCodec<WideKey<Key>>(task.rows.dtype));
  for (const SizeClass& sizes : selection.classes) {
    if (sizes.list.capacity == 0) continue;
    Grid grid{sizes.list.capacity * sizes.tiles, sizes.threads, shared_bytes_of(task, sizes)};
    if (&sizes != selection.classes + kClasses - 1) {
      // Several waves even out the groups' sizes.
      grid.blocks = lesser(grid.blocks, 4 * blocks_that_fit(context, select_in_blocks<Key>, grid));
      launch(context, select_in_blocks<Key>, grid, task, sizes);
      continue;
    }
    const auto kernel = task.finds_modes ? select_in_long<Key, true> : select_in_long<Key, false>;
    if (task.finds_modes)
      grid.shared_bytes = greater<int64_t>(grid.shared_bytes, Piles<Key>::kSharedBytesToDeal);
    grid.blocks = blocks_that_fit(context, kernel, grid);
    grid.is_cooperative = true;
    launch(context, kernel, grid, task, sizes, shared_for(context, task, sizes));
  }
}

}  // namespace

void select_in_groups_by_size(Context& context, const GroupSelectProblem& problem) {
  with_key_type(problem.rows.dtype,
                [&](auto key) { select_with(context, GroupSelectTask<decltype(key)>(problem)); });
}

}  // namespace thops::cuda
