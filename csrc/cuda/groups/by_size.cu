// Ranks and modes. A thread sorts a small group's column in its registers, and lists the other
// groups by size. A block searches one of those, and all blocks together search the largest.
#include <cooperative_groups.h>

#include "core/primitives/sorting_network.h"
#include "cuda/groups/search.cuh"
#include "cuda/groups/strategies.h"
#include "cuda/runtime/launch.cuh"

namespace thops::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kLargestInThread = 32;
constexpr int kLongThreads = 512;
constexpr int kDigitBits = 8;

// The groups that are larger than those of the class before. The last class takes all that are
// left, and cuts them into parts of its `largest`.
struct SizeClass {
  PartList list;
  uint32_t largest;
  int digit_bits;
  int threads;
};

constexpr int kClasses = 4;

struct Selection {
  SizeClass classes[kClasses];
  int log_columns;  // of a tile
  int64_t tiles;    // through all outers
  uint32_t salt;
  uint32_t table_rows;  // that a block can count at once
  int64_t tables;       // columns of the largest groups that can be counted at once
};

template <int Size, class Key>
__device__ __forceinline__ void select_in_registers(const GroupSelectTask<Key>& task,
                                                    SliceOffsets at, Extent group) {
  uint32_t rows[Size];
  read_order(
      task.rows, [&](uint32_t i) { return group.begin + lesser(i, group.size - 1); }, rows);
  const ColumnAddresses column(task.rows, sizeof(Key), at.input);
  WideKey<Key> keys[Size];
#pragma unroll
  for (int i = 0; i < Size; ++i) keys[i] = load_global<Key>(column[rows[i]]);
  uint32_t nans = 0;
#pragma unroll
  for (int i = 0; i < Size; ++i) {
    keys[i] =
        i < group.size ? task.select.input.codec.encode(static_cast<Key>(keys[i])) : kMaxKey<Key>;
    nans += keys[i] == kMaxKey<Key>;
  }
  nans = task.select.counts_nans() ? nans - (Size - group.size) : 0;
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
    WideKey<Key> key = keys[0];
#pragma unroll
    for (int i = 1; i < Size; ++i) key = i == rank ? keys[i] : key;
    return task.search(at, group, static_cast<Key>(key));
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

template <class Key>
__global__ void __launch_bounds__(kThreads)
    select_in_small(const __grid_constant__ GroupSelectTask<Key> task,
                    const __grid_constant__ Selection selection) {
  const GroupedRows& rows = task.rows;
  const int64_t result = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t line = quotient(result, rows.inners);
  const int64_t outer = quotient(line, rows.count);
  const int64_t number = line - outer * rows.count;
  const int64_t inner = result - line * rows.inners;
  const bool is_real = outer < rows.outers;
  const Extent group = is_real ? rows.extent_of(number) : Extent{};
  const bool leads = outer == 0 && inner == 0;
  if (leads) check_offsets(rows, number);
  if (__any_sync(kAllLanes, leads && group.size > kLargestInThread)) {
    uint32_t smaller = kLargestInThread;
#pragma unroll 1
    for (int i = 0; i < kClasses; smaller = selection.classes[i++].largest) {
      const SizeClass& own = selection.classes[i];
      const bool is_in =
          leads && group.size > smaller && (group.size <= own.largest || i == kClasses - 1);
      own.list.add(number, is_in ? group.parts(own.largest) : 0);
    }
  }
  const bool is_small = group.size <= kLargestInThread;
  const uint32_t largest = Team(ceil_log2(kWarpSize)).max(is_small ? group.size : 0);
  if (!is_real || !is_small) return;
  const SliceOffsets at = rows.locate(outer, number, inner);
  if (group.size == 0) {
    for (int64_t target = 0; target < task.select.targets(); ++target) task.write_empty(at, target);
  } else if (largest <= 8) {
    select_in_registers<8>(task, at, group);
  } else if (largest <= 18) {
    select_in_registers<18>(task, at, group);
  } else {
    select_in_registers<kLargestInThread>(task, at, group);
  }
}

template <class Key>
__device__ __forceinline__ CountTable<Key> shared_table(uint32_t rows) {
  SharedArena arena;
  Ordinal<Key>* const keys = arena.take<Ordinal<Key>>(2 * rows + 1);
  return {keys, arena.take<uint32_t>(0), 2 * rows};
}

template <class Key>
__global__ void __launch_bounds__(kMaxBlockThreads)
    select_in_blocks(const __grid_constant__ GroupSelectTask<Key> task,
                     const __grid_constant__ Selection selection, SizeClass sizes) {
  constexpr int kKeyBits = 8 * sizeof(Key);
  __shared__ Search<Key> searches[kWarpSize];
  uint32_t* const counts = SharedArena().take<uint32_t>(0);
#pragma unroll 1
  for (int64_t item = blockIdx.x; item < *sizes.list.size * selection.tiles; item += gridDim.x) {
    const int64_t place = quotient(item, selection.tiles);
    const GroupSearch<Key> block(task, selection.log_columns, item - place * selection.tiles,
                                 sizes.list.parts[place].group);
    const Extent group = block.group();
    Search<Key>& search = searches[block.column()];
#pragma unroll 1
    for (int64_t target = 0; target < task.select.targets(); ++target) {
      if (block.member() == 0) search = Search<Key>::fresh(task.finds_modes);
      int known = task.finds_modes ? kKeyBits : 0;
      if (task.finds_modes) {
        const CountTable<Key> table = shared_table<Key>(lesser(group.size, selection.table_rows));
        const Leader<Key> leader = block.of_block(
            block.tally(group, table, selection.salt, group.parts(selection.table_rows)));
        if (threadIdx.x == 0) search.key = leader.key;
        __syncthreads();
      }
      while (known < kKeyBits) {
        const int bits = lesser(sizes.digit_bits, kKeyBits - known);
        block.count_digits(group, search, known, bits, counts);
        block.choose_digit(target, search, known, bits, counts);
        known += bits;
        if (__syncthreads_and(search.ties == 1)) break;
      }
      if (!task.finds_modes || task.needs_row(key_at_ordinal<Key>(search.key))) {
        Ordinal<Key> key = 0;
        const bool has_met = block.locate(group, search, known, key);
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

// What the parts of the largest groups share. Searches and counts are those of a group's first
// part.
template <class Key>
struct Shared {
  Search<Key>* searches;  // by part, tile and column
  uint32_t* counts;       // by part, tile, digit and column; zeroed
  Leader<Key>* leaders;   // by part and tile
  CountTable<Key> table;  // by column and row, with two slots for each
};

template <class Key>
class LongSearch {
  using Block = GroupSearch<Key, sizeof(Key) == 8 ? 8 : 16>;
  static constexpr int kKeyBits = 8 * sizeof(Key);

 public:
  __device__ LongSearch(const GroupSelectTask<Key>& task, const Selection& selection,
                        const Shared<Key>& shared)
      : task_(task),
        selection_(selection),
        shared_(shared),
        sizes_(selection.classes[kClasses - 1]) {}

  __device__ void run() const {
    if (*sizes_.list.size == 0) return;
#pragma unroll 1
    for (int64_t target = 0; target < task_.select.targets(); ++target) {
      for_each_part([&](const Part& part) {
        if (part.is_first && part.block.member() == 0)
          part.search = Search<Key>::fresh(task_.finds_modes);
      });
      task_.finds_modes ? find_modes() : find_ranks(target);
      for_each_part([&](const Part& part) {
        Ordinal<Key> key = 0;
        if (task_.select.rule == RankRule::Quantiles ||
            task_.needs_row(key_at_ordinal<Key>(part.search.key)))
          part.block.locate(part.extent, part.search, kKeyBits, key);
      });
      if (task_.select.quantiles.next_indices != nullptr)
        for_each_part([&](const Part& part) { part.block.locate_next(part.extent, part.search); });
      for_each_part([&](const Part& part) {
        if (part.is_first) part.block.write(target, part.search);
      });
    }
  }

 private:
  struct Part {
    Block block;
    Extent extent;
    bool is_first;
    int64_t tile;
    int64_t item;
    int64_t first_item;
    Search<Key>& search;
  };

  // For all tiles, or for some. Ends with a barrier of the whole grid.
  template <class Body>
  __device__ __forceinline__ void for_each_part(Body body, int64_t first_tile = 0,
                                                int64_t tiles = 0) const {
    if (tiles == 0) tiles = selection_.tiles;
#pragma unroll 1
    for (int64_t item = blockIdx.x; item < *sizes_.list.size * tiles; item += gridDim.x) {
      const int64_t place = quotient(item, tiles);
      const int64_t tile = first_tile + item - place * tiles;
      const GroupPart part = sizes_.list.parts[place];
      const Block block(task_, selection_.log_columns, tile, part.group);
      const int64_t first_item = (place - part.number) * selection_.tiles + tile;
      body(Part{block, block.group().part(part.number, sizes_.largest), part.number == 0, tile,
                place * selection_.tiles + tile, first_item,
                shared_.searches[(first_item << selection_.log_columns) + block.column()]});
      __syncthreads();
    }
    cooperative_groups::this_grid().sync();
  }

  __device__ __forceinline__ void find_ranks(int64_t target) const {
    uint32_t* const counts = SharedArena().take<uint32_t>(0);
    const int size = 1 << (kDigitBits + selection_.log_columns);
#pragma unroll 1
    for (int known = 0; known < kKeyBits; known += kDigitBits) {
      for_each_part([&](const Part& part) {
        part.block.count_digits(part.extent, part.search, known, kDigitBits, counts);
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
          if (counts[i] != 0) atomicAdd(totals_of(part) + i, counts[i]);
        }
      });
      for_each_part([&](const Part& part) {
        if (!part.is_first) return;
        for (int i = threadIdx.x; i < size; i += blockDim.x)
          counts[i] = totals_of(part)[i], totals_of(part)[i] = 0;
        __syncthreads();
        part.block.choose_digit(target, part.search, known, kDigitBits, counts);
      });
    }
  }

  // No two of these groups start within the size of the class before.
  __device__ __forceinline__ uint32_t* totals_of(const Part& part) const {
    const int64_t item =
        part.block.group().begin / selection_.classes[kClasses - 2].largest * selection_.tiles +
        part.tile;
    return shared_.counts + (item << (kDigitBits + selection_.log_columns));
  }

  __device__ __forceinline__ void find_modes() const {
#pragma unroll 1
    for (int64_t first = 0; first < selection_.tiles; first += selection_.tables) {
      const int64_t count = lesser(selection_.tiles - first, selection_.tables);
      const auto table_of = [&](const Part& part, Extent rows) {
        const int64_t start = 2 * ((part.tile - first) * task_.rows.length + rows.begin);
        return CountTable<Key>{
            shared_.table.keys + start, shared_.table.counts + start,
            static_cast<uint32_t>(lesser<int64_t>(2 * int64_t{rows.size} - 1, UINT32_MAX))};
      };
      for_each_part([&](const Part& part) { table_of(part, part.extent).clear(); }, first, count);
      for_each_part(
          [&](const Part& part) {
            // Repeats are joined in shared memory first, so that they do not queue in the large
            // table.
            const CountTable<Key> near = shared_table<Key>(part.extent.size);
            part.block.tally(part.extent, near, selection_.salt);
            const Leader<Key> leader = part.block.of_block(
                table_of(part, part.block.group()).add_all(near, ~selection_.salt));
            if (threadIdx.x == 0)
              shared_.leaders[part.item] = leader, atomicMax(&part.search.ties, leader.count);
          },
          first, count);
    }
    for_each_part([&](const Part& part) {
      const Leader<Key> leader = shared_.leaders[part.item];
      if (threadIdx.x == 0 && leader.count == part.search.ties)
        atomicMin(&part.search.key, leader.key);
    });
  }

  const GroupSelectTask<Key>& task_;
  const Selection& selection_;
  const Shared<Key>& shared_;
  const SizeClass& sizes_;
};

template <class Key>
__global__ void __launch_bounds__(kLongThreads, 2)
    select_in_long(const __grid_constant__ GroupSelectTask<Key> task,
                   const __grid_constant__ Selection selection,
                   const __grid_constant__ Shared<Key> shared) {
  LongSearch<Key>(task, selection, shared).run();
}

template <class Key>
int64_t shared_bytes_of(const GroupSelectTask<Key>& task, const Selection& selection,
                        const SizeClass& sizes) {
  if (!task.finds_modes)
    return shared_bytes_for<uint32_t>(1 << (sizes.digit_bits + selection.log_columns));
  const int64_t slots = 2 * lesser(sizes.largest, selection.table_rows) + 1;
  return shared_bytes_for<Ordinal<Key>>(slots) + shared_bytes_for<uint32_t>(slots);
}

template <class Key>
Selection plan_selection(Context& context, const GroupSelectTask<Key>& task) {
  const GroupedRows& rows = task.rows;
  Selection selection{};
  selection.log_columns =
      task.finds_modes ? 0 : lesser(ceil_log2(rows.inners), ceil_log2(kWarpSize));
  selection.tiles = rows.outers * ceil_div(rows.inners, 1 << selection.log_columns);
  selection.salt = process_salt();
  const int64_t in_warp = task.finds_modes ? 256 : greater(2048 >> selection.log_columns, 64);
  int64_t in_block = 0;
  int64_t part = 0;
  if (task.finds_modes) {
    constexpr int64_t kRowBytes = 2 * (sizeof(Ordinal<Key>) + sizeof(uint32_t));
    selection.table_rows = lesser<int64_t>(dynamic_shared_limit(context) / kRowBytes - 8, 6144);
    // They take a thirty-second of the input, if that is room for one.
    selection.tables = greater<int64_t>(selection.tiles * sizeof(Key) / 32 / kRowBytes, 1);
    // A block is slow to read a group several times. That beats the tables in global memory only
    // where many columns would take turns at those.
    in_block = (selection.tiles >= 128 ? 12 : 1) * selection.table_rows;
    part = std::clamp<int64_t>(rows.length * selection.tables / context.device.multiprocessors / 2,
                               1024, selection.table_rows);
  } else {
    // The counts of a larger group take a thirty-second of its size, at most.
    in_block = (32 << 10) / sizeof(Key);
    part = lesser<int64_t>(in_block, (1 << 16) >> selection.log_columns);
  }
  const int64_t sizes[] = {in_warp, lesser(8 * in_warp, in_block), in_block, part};
  const int threads[] = {kWarpSize, 128, task.finds_modes ? 512 : kMaxBlockThreads, kLongThreads};
  int64_t capacities[kClasses];
  int64_t total = 0;
  for (int i = 0; i < kClasses; ++i) {
    const int64_t smaller = i == 0 ? kLargestInThread : sizes[i - 1];
    total += capacities[i] = i + 1 == kClasses ? PartList::capacity_for(rows.length, in_block, part)
                             : smaller == sizes[i]
                                 ? 0
                                 : lesser(rows.length / (smaller + 1), rows.count);
  }
  if (total == 0) return selection;
  auto* const zeros = zeroed_scratch<uint32_t>(context, kClasses);
  auto* parts = context.scratch<GroupPart>(total);
  for (int i = 0; i < kClasses; parts += capacities[i++]) {
    const int digit_bits = i < 2 && selection.log_columns > 2 ? (i == 0 ? 5 : 6) : kDigitBits;
    selection.classes[i] = {{parts, zeros + i, static_cast<uint32_t>(capacities[i])},
                            static_cast<uint32_t>(sizes[i]),
                            digit_bits,
                            threads[i]};
  }
  return selection;
}

template <class Key>
Shared<Key> shared_for(Context& context, const GroupSelectTask<Key>& task,
                       const Selection& selection) {
  const SizeClass& sizes = selection.classes[kClasses - 1];
  const int64_t items = sizes.list.capacity * selection.tiles;
  Shared<Key> shared{};
  shared.searches = context.scratch<Search<Key>>(items << selection.log_columns);
  if (task.finds_modes) {
    shared.leaders = context.scratch<Leader<Key>>(items);
    shared.table.keys = context.scratch<Ordinal<Key>>(2 * task.rows.length * selection.tables);
    shared.table.counts = context.scratch<uint32_t>(2 * task.rows.length * selection.tables);
  } else {
    shared.counts = zeroed_scratch<uint32_t>(
        context, task.rows.length / selection.classes[kClasses - 2].largest * selection.tiles
                     << (kDigitBits + selection.log_columns));
  }
  return shared;
}

template <class Key>
void select_with(Context& context, const GroupSelectTask<Key>& task) {
  const Selection selection = plan_selection(context, task);
  launch(context, select_in_small<Key>,
         {ceil_div(task.select.input.plan.slices, kThreads), kThreads}, task, selection);
  for (const SizeClass& sizes : selection.classes) {
    if (sizes.list.capacity == 0) continue;
    Grid grid{sizes.list.capacity * selection.tiles, sizes.threads,
              shared_bytes_of(task, selection, sizes)};
    if (&sizes != selection.classes + kClasses - 1) {
      // Several waves even out the groups' sizes.
      grid.blocks = lesser(grid.blocks, 4 * blocks_that_fit(context, select_in_blocks<Key>, grid));
      launch(context, select_in_blocks<Key>, grid, task, selection, sizes);
      continue;
    }
    grid.blocks = blocks_that_fit(context, select_in_long<Key>, grid);
    grid.is_cooperative = true;
    launch(context, select_in_long<Key>, grid, task, selection,
           shared_for(context, task, selection));
  }
}

}  // namespace

void select_in_groups_by_size(Context& context, const GroupSelectProblem& problem) {
  with_key_type(problem.rows.dtype,
                [&](auto key) { select_with(context, GroupSelectTask<decltype(key)>(problem)); });
}

}  // namespace thops::cuda
